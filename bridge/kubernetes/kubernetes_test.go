package kubernetes

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/heddle-io/heddle/bridge"
)

// offline returns a backend that is never opened, and so contacts nothing.
func offline(o Options) (*Backend, error) {
	if o.Namespaces == nil {
		o.Namespaces = bridge.Tenants{"ml": "jobs"}
	}
	return New(&rest.Config{Host: "127.0.0.1:0"}, o)
}

func podOf(t *testing.T, o Options, c bridge.Container) (core.PodTemplateSpec, error) {
	t.Helper()
	b, err := offline(o)
	if err != nil {
		t.Fatal(err)
	}
	job, err := b.newJob(c)
	if _, refusal := errors.AsType[*bridge.Refusal](err); err != nil && !refusal {
		t.Fatalf("%v is no refusal", err)
	}
	if err != nil {
		return core.PodTemplateSpec{}, err
	}
	return job.Spec.Template, nil
}

func withSettings(settings string) bridge.Container {
	return bridge.Container{Tenant: "ml", Payload: []byte(`{"command": ["true"], "image": "i", "kubernetes": ` + settings + `}`)}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}

func TestPodStates(t *testing.T) {
	main := func(state string) string { return `"containerStatuses": [{"name": "main", "state": ` + state + `}]` }
	const disrupted = `"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}]`
	for _, c := range []struct {
		status string
		want   bridge.Status
	}{
		{`"phase": "Pending", "conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "message": "no cpu"}]`, bridge.Status{State: bridge.Pending, Message: "Unschedulable: no cpu"}},
		{`"phase": "Pending", ` + main(`{"waiting": {"reason": "ImagePullBackOff"}}`), bridge.Status{State: bridge.Pending, Message: "ImagePullBackOff"}},
		{`"phase": "Pending", ` + main(`{"waiting": {"reason": "InvalidImageName"}}`), bridge.Status{State: bridge.Failed, Message: "InvalidImageName"}},
		{`"phase": "Running", ` + main(`{"running": {}}`) + `, ` + disrupted, bridge.Status{State: bridge.Running}},
		{`"phase": "Succeeded", ` + main(`{"terminated": {"reason": "Completed"}}`), bridge.Status{State: bridge.Exited}},
		{`"phase": "Running", ` + main(`{"terminated": {"exitCode": 7, "reason": "Error"}}`), bridge.Status{State: bridge.Exited, ExitCode: 7}},
		{`"phase": "Failed", ` + main(`{"terminated": {"exitCode": 137, "reason": "OOMKilled"}}`), bridge.Status{State: bridge.Exited, ExitCode: 137, Message: "OOMKilled"}},
		{`"phase": "Failed", ` + main(`{"running": {}}`) + `, ` + disrupted, bridge.Status{State: bridge.Lost, Message: "EvictionByEvictionAPI"}},
		{`"phase": "Succeeded", ` + main(`{"terminated": {}}`) + `, ` + disrupted, bridge.Status{State: bridge.Lost, Message: "EvictionByEvictionAPI"}},
		{`"phase": "Failed", "reason": "Evicted", "message": "too much disk"`, bridge.Status{State: bridge.Failed, Message: "Evicted: too much disk"}},
		{`"phase": "Failed", "reason": "OutOfcpu"`, bridge.Status{State: bridge.Lost, Message: "OutOfcpu"}},
		{`"phase": "Failed", ` + main(`{"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}`), bridge.Status{State: bridge.Lost}},
		{`"phase": "Failed", "initContainerStatuses": [{"state": {"terminated": {"exitCode": 1}}}]`, bridge.Status{State: bridge.Refused, Message: "an init container of its pod failed"}},
		{`"phase": "Running", "containerStatuses": [{"name": "proxy", "state": {"terminated": {}}}, {"name": "main", "state": {"running": {}}}]`, bridge.Status{State: bridge.Running}},
	} {
		var pod core.Pod
		if err := json.Unmarshal([]byte("{"+c.status+"}"), &pod.Status); err != nil {
			t.Fatal(err)
		}
		if got := podStatus("", &pod, false); got != c.want {
			t.Errorf("%s\ngives %+v, want %+v", c.status, got, c.want)
		}
	}
}

func TestIdentity(t *testing.T) {
	pod, _ := podOf(t, Options{}, withSettings("{}"))
	if s := pod.Spec; *s.AutomountServiceAccountToken || *s.SecurityContext.RunAsUser != 65534 || !*s.SecurityContext.RunAsNonRoot {
		t.Errorf("by default: %+v", s)
	}
	pod, _ = podOf(t, Options{User: ImageUser, ServiceAccount: "runner"}, withSettings("{}"))
	if s := pod.Spec; !*s.AutomountServiceAccountToken || s.ServiceAccountName != "runner" || s.SecurityContext.RunAsUser != nil {
		t.Errorf("as the operator says: %+v", s)
	}
}

func TestSettings(t *testing.T) {
	pod, err := podOf(t, Options{Allow: []string{"labels.team", "volumes.emptyDir", "volumeMounts"}}, withSettings(
		`{"labels": {"team": "red"}, "volumes": [{"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}], "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}]}`))
	if err != nil || pod.Labels["team"] != "red" || pod.Spec.Volumes[0].EmptyDir.SizeLimit.String() != "1Gi" || pod.Spec.Containers[0].VolumeMounts[0].MountPath != "/dev/shm" {
		t.Errorf("got %+v, %v", pod, err)
	}

	for _, setting := range Settings {
		_, err := podOf(t, Options{}, withSettings(`{"`+setting+`": 1}`))
		wantError(t, err, "does not allow")
	}
	for settings, words := range map[string]string{
		`{"labels": {"cost": "0"}}`:                      "labels.cost",
		`{"volumes": [{"name": "v", "secret": {}}]}`:     "volumes.secret",
		`{"labels": {"team": "a"}, "hostAliases": [{}]}`: "hostAliases",
	} {
		_, err := podOf(t, Options{Allow: []string{"labels.team", "volumes.emptyDir"}}, withSettings(settings))
		wantError(t, err, words)
	}
	// No operator can allow these.
	for settings, words := range map[string]string{
		`{"nodeSelector": {"a": "b"}}`:                             "nodeSelector",
		`{"serviceAccountName": "admin"}`:                          "serviceAccountName",
		`{"resources": {}}`:                                        "resources",
		`{"volumes": [{"name": "v", "hostPath": {"path": "/"}}]}`:  "volumes.hostPath",
		`{"volumes": [{"name": "v", "projected": {}}]}`:            "volumes.projected",
		`{"volumes": [{"name": "v", "HostPath": {"path": "/"}}]}`:  "not in Kubernetes' form",
		`{"labels": {"heddle.io/container": "another"}}`:           "heddle.io/container",
		`{"labels": {"controller-uid": "x"}}`:                      "controller-uid",
		`{"ports": [{"containerPort": 80, "hostPort": 80}]}`:       "hostPort",
		`{"envFrom": [{"prefix": "HEDDLE_", "configMapRef": {}}]}`: "HEDDLE_",
		`["labels"]`: "must be an object",
		`{"annotations": {"container.apparmor.security.beta.kubernetes.io/main": "unconfined"}}`: "apparmor",
	} {
		_, err := podOf(t, Options{Allow: Settings}, withSettings(settings))
		wantError(t, err, words)
	}
}

func TestRefusals(t *testing.T) {
	const payload = `{"command": ["true"], "image": "i"}`
	for words, c := range map[string]bridge.Container{
		"not mapped":     {Tenant: "ads", Payload: []byte(payload)},
		"no image":       {Tenant: "ml", Payload: []byte(`{"command": ["true"]}`)},
		"white space":    {Tenant: "ml", Payload: []byte(`{"command": ["true"], "image": "i "}`)},
		"absolute path":  {Tenant: "ml", Payload: []byte(`{"command": ["true"], "image": "i", "workdir": "sub"}`)},
		"does not offer": {Tenant: "ml", Payload: []byte(payload), Resources: bridge.Resources{Custom: map[string]int64{"scratch": 1}}},
		`label "a b"`:    {Tenant: "ml", Payload: []byte(payload), Label: "a b"},
		"can be one of":  {Tenant: "ml", Payload: []byte(payload), Strict: true, Racks: []string{"/r1"}},
	} {
		_, err := podOf(t, Options{}, c)
		wantError(t, err, words)
	}
}

func TestResourceNames(t *testing.T) {
	types, err := newResourceTypes(map[string]string{"amd.com/gpu": bridge.GPU, "ephemeral-storage": "scratch"})
	if err != nil {
		t.Fatal(err)
	}
	want := bridge.Resources{MilliCores: 250, MemoryMiB: 1536, Custom: map[string]int64{bridge.GPU: 2, "scratch": 1024}, Units: map[string]string{"scratch": "Mi"}}
	list, err := types.request(want)
	if err != nil || len(list) != 4 || list.Memory().String() != "1536Mi" || list.StorageEphemeral().String() != "1Gi" {
		t.Errorf("got %v, %v", list, err)
	}
	if got := types.toHeddle(types.amounts(list), roundUp); !reflect.DeepEqual(got, want) {
		t.Errorf("got back %+v", got)
	}
}

func TestBadOptions(t *testing.T) {
	group := func(text string) []Group {
		g, err := ParseGroup(text)
		if err != nil {
			t.Fatal(err)
		}
		return []Group{g}
	}
	for words, o := range map[string]Options{
		`namespace "ML"`:     {Namespaces: bridge.Tenants{"ml": "ML"}},
		`key "a b"`:          {LabelKey: "a b"},
		"cannot map gpu":     {Resources: map[string]string{"gpu": bridge.GPU}},
		"would be unclear":   {Resources: map[string]string{"amd.com/gpu": bridge.GPU, nvidiaGPU: bridge.GPU}},
		"cannot be allowed":  {Allow: []string{"securityContext"}},
		"these volumes can":  {Allow: []string{"volumes.hostPath"}},
		"must be a number":   {User: "root"},
		"give max":           {Standby: group("pool=a,cpu=8,memory=1Gi")},
		"memory with a unit": {Standby: group("pool=a,max=2,cpu=8,memory=32768")},
		"gpu must be cpu":    {Standby: group("pool=a,max=2,cpu=8,memory=1Gi,gpu=1")},
	} {
		_, err := offline(o)
		wantError(t, err, words)
	}
	_, err := ParseGroup("pool=a,max=two")
	wantError(t, err, `"max=two"`)
}

// FuzzPodSettings checks that no payload, with all allowed that can be, changes a pod's resources, identity or place.
func FuzzPodSettings(f *testing.F) {
	f.Add(`{"labels": {"team": "red"}, "annotations": {"a": "b"}, "ports": [{"containerPort": 80, "hostPort": 0}]}`)
	f.Add(`{"volumes": [{"name": "v", "emptyDir": {"sizeLimit": "1Gi"}}, {"name": "w", "hostPath": null}], "labels": null}`)
	f.Add(`{"labels": {"heddle.io/owner": "x"}, "envFrom": [{"secretRef": {"name": "s"}}]}`)
	f.Fuzz(func(t *testing.T, settings string) {
		if !json.Valid([]byte(settings)) {
			return
		}
		plain, _ := podOf(t, Options{}, withSettings("{}"))
		pod, err := podOf(t, Options{Allow: Settings}, withSettings(settings))
		if err != nil {
			return
		}
		kept := func(p core.PodTemplateSpec) []any {
			main := p.Spec.Containers[0]
			return []any{p.Labels[ownerLabel], p.Labels[containerLabel], p.Annotations["heddle.io/tenant"], p.Spec.Affinity, p.Spec.SecurityContext, main.SecurityContext, main.Resources, main.Env}
		}
		if !reflect.DeepEqual(kept(pod), kept(plain)) {
			t.Errorf("%s gives %+v", settings, pod)
		}
		for _, v := range pod.Spec.Volumes {
			v.ConfigMap, v.EmptyDir, v.PersistentVolumeClaim, v.Secret = nil, nil, nil, nil
			if v.VolumeSource != (core.VolumeSource{}) {
				t.Errorf("%s gives the volume %+v", settings, v)
			}
		}
	})
}
