// Package kubernetes is the backend that runs each container as a Kubernetes Job with one pod.
//
// A Job never retries and has no time to live: Heddle decides what is run again, and the Job is the proof that
// a container was started. Ends are read from the pod, which alone has the exit code.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/internal/mapping"
)

// The labels of Jobs and their pods.
const (
	ownerLabel     = "heddle.io/owner"
	containerLabel = "heddle.io/container"
)

// callTimeout bounds each call but a watch, so that a server that hangs becomes an error.
const callTimeout = 20 * time.Second

// Backend is a [bridge.Backend] for one Kubernetes cluster.
type Backend struct {
	options    Options
	namespaces []string // those that tenants are mapped to now
	types      resourceTypes
	security   security

	batch   groupClient
	core    groupClient
	watcher rest.Interface // for the core group, without a time-out

	session  bridge.Session
	mapped   mapping.History
	searched []string // all of mapped
	mirror
}

// New checks the options, and does not yet contact the cluster.
func New(config *rest.Config, o Options) (*Backend, error) {
	o.LabelKey, o.RackKey = cmp.Or(o.LabelKey, DefaultLabelKey), cmp.Or(o.RackKey, DefaultRackKey)
	b := &Backend{options: o, namespaces: slices.Compact(slices.Sorted(maps.Values(o.Namespaces)))}
	var err error
	if b.types, err = newResourceTypes(o.Resources); err != nil {
		return nil, err
	}
	if b.security, err = newSecurity(o.User); err != nil {
		return nil, err
	}
	if err := cmp.Or(b.checkNames(), checkAllowed(o.Allow), b.checkGroups()); err != nil {
		return nil, err
	}
	return b, b.connect(config)
}

func (b *Backend) connect(config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.QPS = -1 // Traits.Concurrency bounds the load, and the server's own flow control does the rest
	watcher, err := newGroupClient(config, "/api", core.SchemeGroupVersion)
	if err != nil {
		return err
	}
	b.watcher = watcher.Interface
	config.Timeout = callTimeout
	if b.core, err = newGroupClient(config, "/api", core.SchemeGroupVersion); err != nil {
		return err
	}
	b.batch, err = newGroupClient(config, "/apis", batch.SchemeGroupVersion)
	return err
}

// Open starts the watches.
func (b *Backend) Open(ctx context.Context, session bridge.Session) (bridge.Traits, error) {
	mapped, err := mapping.Extend(session.Dir, b.options.Namespaces)
	b.session, b.mapped, b.searched = session, mapped, mapped.All()
	if err := cmp.Or(err, os.MkdirAll(b.savedLog(""), 0o700)); err != nil {
		return bridge.Traits{}, err
	}
	b.watch(ctx)
	return bridge.Traits{Watches: true, Concurrency: 64, Step: bridge.Resources{MilliCores: 1}}, nil
}

// Start creates the container's Job.
func (b *Backend) Start(ctx context.Context, c bridge.Container) (bridge.Status, error) {
	job, err := b.newJob(c)
	if err != nil {
		return bridge.Status{}, err
	}
	// Nothing in the reply is needed, so it is not decoded.
	err = b.batch.Post().Namespace(job.Namespace).Resource("jobs").Body(job).Do(ctx).Error()
	switch {
	case apierrors.IsAlreadyExists(err):
		status, err := b.Find(ctx, c)
		if err == nil && status.State == bridge.Absent {
			err = bridge.Refuse("the namespace %s already has a Job named %s that is not this bridge's", job.Namespace, c.Name)
		}
		return status, err
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsForbidden(err), apierrors.IsNotFound(err),
		apierrors.IsRequestEntityTooLargeError(err):
		return bridge.Status{}, bridge.Refuse("Kubernetes refused the Job: %v", err)
	}
	return bridge.Status{Name: c.Name, State: bridge.Pending}, err
}

// List reads the Jobs from the server's cache, and their pods from the bridge's.
func (b *Backend) List(ctx context.Context) ([]bridge.Status, error) {
	if err := b.pods.ready(ctx); err != nil {
		return nil, err
	}
	var all []bridge.Status
	for _, namespace := range b.searched {
		jobs, err := b.batch.Jobs(namespace).List(ctx, meta.ListOptions{LabelSelector: ownerLabel + "=" + b.session.Owner, ResourceVersion: "0"})
		if apierrors.IsForbidden(err) { // one tenant's missing Role must not stop the others' work
			if slices.Contains(b.namespaces, namespace) {
				b.session.Logger.Warn("the bridge has no rights in a namespace; apply tenant.yaml there", "namespace", namespace)
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, job := range jobs.Items {
			pods := b.cachedPods(job.Name)
			// A finished Job whose pod is not in the cache is left to Find, which may yet see the exit code.
			if len(pods) > 0 || jobEnd(&job) == nil {
				all = append(all, b.status(job.Name, remains{&job, pods}))
			}
		}
	}
	return all, nil
}

// Find asks the server.
func (b *Backend) Find(ctx context.Context, c bridge.Container) (bridge.Status, error) {
	found, err := b.lookUp(ctx, c)
	return b.status(c.Name, found), err
}

// remains is what a cluster has of one container. Either part can outlast the other.
type remains struct {
	job  *batch.Job
	pods []*core.Pod
}

func (b *Backend) lookUp(ctx context.Context, c bridge.Container) (remains, error) {
	if err := b.pods.ready(ctx); err != nil {
		return remains{}, err
	}
	own, _ := b.options.Namespaces.Lookup(c.Tenant) // an unmapped tenant has none
	for _, namespace := range b.mapped.Of(c.Tenant) {
		found, err := b.lookIn(ctx, namespace, c.Name)
		here := func(pod *core.Pod) bool { return pod.Namespace == namespace }
		if apierrors.IsForbidden(err) && (namespace != own || c.Tenant == "") && !slices.ContainsFunc(b.cachedPods(c.Name), here) {
			continue // a namespace that was given up, or another tenant's
		}
		if found.job != nil || len(found.pods) > 0 || err != nil {
			return found, err
		}
	}
	return remains{}, nil
}

func (b *Backend) lookIn(ctx context.Context, namespace, name string) (remains, error) {
	var found remains
	job, err := b.batch.Jobs(namespace).Get(ctx, name, meta.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return remains{}, err
	}
	if err == nil && job.Labels[ownerLabel] == b.session.Owner {
		found.job = job
	}
	// Selecting by label makes the server read all of the namespace's pods, so the cache supplies the name. A pod
	// too new for the cache has a Job, which is pending until then.
	for _, cached := range b.cachedPods(name) {
		pod, err := b.core.Pods(namespace).Get(ctx, cached.Name, meta.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return remains{}, err
		}
		if err == nil && pod.UID == cached.UID {
			found.pods = append(found.pods, pod)
		}
	}
	if len(found.pods) > 0 || found.job == nil || jobEnd(found.job) == nil {
		return found, nil
	}
	pods, err := b.core.Pods(namespace).List(ctx, meta.ListOptions{LabelSelector: labels.FormatLabels(b.labels(name))})
	if err != nil {
		return remains{}, err
	}
	for i := range pods.Items {
		found.pods = append(found.pods, &pods.Items[i])
	}
	return found, nil
}

func (b *Backend) labels(name string) map[string]string {
	return map[string]string{ownerLabel: b.session.Owner, containerLabel: name}
}

// Stop deletes the Job in the foreground, so that it is found until its pod has gone.
func (b *Backend) Stop(ctx context.Context, c bridge.Container) error {
	found, err := b.lookUp(ctx, c)
	if err != nil {
		return err
	}
	if len(found.pods) > 0 {
		b.saveLog(ctx, first(found.pods))
	}
	return b.delete(ctx, found, meta.DeletePropagationForeground)
}

// Remove deletes the Job, its pod and any saved output.
func (b *Backend) Remove(ctx context.Context, c bridge.Container) error {
	found, err := b.lookUp(ctx, c)
	if err != nil {
		return err
	}
	return errors.Join(b.delete(ctx, found, meta.DeletePropagationBackground), os.RemoveAll(b.savedLog(c.Name)))
}

// delete names each object by its UID too, so that it cannot hit a namesake that was made since.
func (b *Backend) delete(ctx context.Context, found remains, policy meta.DeletionPropagation) error {
	var problems []error
	remove := func(object meta.Object, call func(context.Context, string, meta.DeleteOptions) error) {
		if object.GetDeletionTimestamp() != nil {
			return
		}
		err := call(ctx, object.GetName(), meta.DeleteOptions{PropagationPolicy: &policy, Preconditions: meta.NewUIDPreconditions(string(object.GetUID()))})
		if !apierrors.IsNotFound(err) {
			problems = append(problems, err)
		}
	}
	if found.job != nil {
		remove(found.job, b.batch.Jobs(found.job.Namespace).Delete)
	}
	for _, pod := range found.pods {
		if meta.GetControllerOf(pod) == nil { // somebody deleted its Job and left it running
			remove(pod, b.core.Pods(pod.Namespace).Delete)
		}
	}
	return errors.Join(problems...)
}
