package kubernetes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/bridge"
)

const containerName = "main"

// newJob describes a container to Kubernetes. Its errors are refusals.
func (b *Backend) newJob(c bridge.Container) (*batch.Job, error) {
	namespace, err := b.options.Namespaces.Lookup(c.Tenant)
	if err != nil {
		return nil, err
	}
	payload, err := c.Process()
	if err != nil {
		return nil, err
	}
	container, err := b.newContainer(c, payload)
	if err != nil {
		return nil, err
	}
	affinity, err := b.affinity(c)
	if err != nil {
		return nil, err
	}
	// A tenant's names would not all be valid as labels.
	annotations := map[string]string{
		"heddle.io/tenant": c.Tenant, "heddle.io/app": c.App, "heddle.io/attempt": fmt.Sprint(c.Attempt), "heddle.io/index": fmt.Sprint(c.Index),
	}
	pod := core.PodTemplateSpec{
		ObjectMeta: meta.ObjectMeta{Labels: b.labels(c.Name), Annotations: maps.Clone(annotations)},
		Spec: core.PodSpec{
			Containers:                   []core.Container{container},
			RestartPolicy:                core.RestartPolicyNever,
			Affinity:                     &core.Affinity{NodeAffinity: affinity},
			SecurityContext:              b.security.pod,
			ServiceAccountName:           b.options.ServiceAccount,
			AutomountServiceAccountToken: new(b.options.ServiceAccount != ""),
			EnableServiceLinks:           new(false),
		},
	}
	for _, key := range b.options.Tolerate {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, core.Toleration{Key: key, Operator: core.TolerationOpExists})
	}
	if err := applySettings(&pod, payload.Kubernetes, b.options.Allow); err != nil {
		return nil, err
	}
	return &batch.Job{
		ObjectMeta: meta.ObjectMeta{Name: c.Name, Namespace: namespace, Labels: b.labels(c.Name), Annotations: annotations},
		Spec: batch.JobSpec{
			Template:     pod,
			BackoffLimit: new(int32(0)),
			// The Job fails either way. The rule makes it say that the cause was a disruption, once the pod has gone.
			PodFailurePolicy: &batch.PodFailurePolicy{Rules: []batch.PodFailurePolicyRule{{
				Action:          batch.PodFailurePolicyActionFailJob,
				OnPodConditions: []batch.PodFailurePolicyOnPodConditionsPattern{{Type: core.DisruptionTarget, Status: core.ConditionTrue}},
			}}},
		},
	}, nil
}

func (b *Backend) newContainer(c bridge.Container, payload api.Payload) (core.Container, error) {
	image := cmp.Or(payload.Image, b.options.Image)
	if image == "" {
		return core.Container{}, bridge.Refuse("the payload names no image, and this Kubernetes cluster has no default: submit with --image")
	}
	if strings.ContainsFunc(image, unicode.IsSpace) { // a Job with it would be accepted, and never get a pod
		return core.Container{}, bridge.Refuse("the image's name %q has white space in it", image)
	}
	if payload.Workdir != "" && !strings.HasPrefix(payload.Workdir, "/") { // the container would fail as it started
		return core.Container{}, bridge.Refuse("on Kubernetes the workdir must be an absolute path, unlike %.80q", payload.Workdir)
	}
	request, err := b.types.request(c.Resources)
	container := core.Container{
		Name:            containerName,
		Image:           image,
		WorkingDir:      payload.Workdir,
		Resources:       core.ResourceRequirements{Requests: request, Limits: request},
		SecurityContext: b.security.container,
	}
	for _, arg := range payload.Command {
		container.Command = append(container.Command, literal(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(payload.Env)) {
		container.Env = append(container.Env, core.EnvVar{Name: name, Value: literal(payload.Env[name])})
	}
	return container, err
}

// literal keeps the kubelet from expanding $(NAME) and from halving $$.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// security is who containers run as. Unless that may be root, it meets the "restricted" Pod Security Standard.
type security struct {
	pod       *core.PodSecurityContext
	container *core.SecurityContext
}

func newSecurity(user string) (security, error) {
	s := security{
		pod:       &core.PodSecurityContext{SeccompProfile: &core.SeccompProfile{Type: core.SeccompProfileTypeRuntimeDefault}},
		container: &core.SecurityContext{AllowPrivilegeEscalation: new(false)},
	}
	if user == ImageUser {
		return s, nil
	}
	id, err := strconv.ParseUint(cmp.Or(user, "65534"), 10, 31)
	if err != nil {
		return s, fmt.Errorf("the pods' user %q must be a number, or %q", user, ImageUser)
	}
	s.pod.RunAsUser, s.pod.RunAsGroup = new(int64(id)), new(int64(id))
	if id != 0 {
		s.pod.RunAsNonRoot = new(true)
		s.container.Capabilities = &core.Capabilities{Drop: []core.Capability{"ALL"}}
	}
	return s, nil
}
