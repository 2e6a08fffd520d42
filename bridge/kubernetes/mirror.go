package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	podresources "k8s.io/component-helpers/resource"

	"github.com/heddle-io/heddle/bridge"
)

// mirror is what the backend keeps of the cluster, by watching it.
type mirror struct {
	nodes, pods *watched
	failures    map[string]*watched // by namespace: the events that say why a Job has no pod
	loads       loads
}

// watched is an informer's cache, which knows whether it is in touch with the server.
type watched struct {
	cache.Indexer
	resource string
	synced   func() bool

	mu  sync.Mutex
	err error // of the latest list or watch
}

// byJob indexes pods and events by the Job that they concern.
const byJob = "job"

func (b *Backend) watch(ctx context.Context) {
	ctx = logr.NewContextWithSlogLogger(ctx, b.session.Logger)
	b.failures = map[string]*watched{}
	b.loads.claims, b.loads.nodes = map[cache.ObjectName]claim{}, map[string]load{}
	b.nodes = b.inform(ctx, "nodes", meta.NamespaceAll, nil, cache.InformerOptions{
		ObjectType: &core.Node{},
		Transform:  trimNode,
		Handler:    cache.ResourceEventHandlerFuncs{},
	})
	b.pods = b.inform(ctx, "pods", meta.NamespaceAll, nil, cache.InformerOptions{
		ObjectType: &core.Pod{},
		Transform:  b.trimPod,
		Indexers: cache.Indexers{byJob: func(object any) ([]string, error) {
			if pod := object.(*core.Pod); b.owns(pod) {
				return []string{pod.Labels[containerLabel]}, nil
			}
			return nil, nil
		}},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    b.podChanged,
			UpdateFunc: func(_, pod any) { b.podChanged(pod) },
			DeleteFunc: b.podDeleted,
		},
	})
	for _, namespace := range b.namespaces {
		b.failures[namespace] = b.inform(ctx, "events", namespace, fields.Set{"reason": "FailedCreate", "involvedObject.kind": "Job"}, cache.InformerOptions{
			ObjectType: &core.Event{},
			Indexers: cache.Indexers{byJob: func(event any) ([]string, error) {
				return []string{string(event.(*core.Event).InvolvedObject.UID)}, nil
			}},
			Handler: cache.ResourceEventHandlerFuncs{AddFunc: b.podNotCreated},
		})
	}
}

func (b *Backend) inform(ctx context.Context, resource, namespace string, selector fields.Set, o cache.InformerOptions) *watched {
	w := &watched{resource: resource}
	source := cache.NewListWatchFromClient(b.watcher, resource, namespace, selector.AsSelector())
	o.ListerWatcher = &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options meta.ListOptions) (runtime.Object, error) {
			list, err := source.ListWithContext(ctx, options)
			return list, w.note(err)
		},
		WatchFuncWithContext: func(ctx context.Context, options meta.ListOptions) (watch.Interface, error) {
			changes, err := source.WatchWithContext(ctx, options)
			if options.SendInitialEvents != nil && apierrors.IsInvalid(err) {
				return nil, err // a server without streaming lists, for which the informer lists instead
			}
			return changes, w.note(err)
		},
	}
	if o.Indexers == nil {
		o.Indexers = cache.Indexers{}
	}
	store, controller := cache.NewInformerWithOptions(o)
	w.Indexer, w.synced = store.(cache.Indexer), controller.HasSynced
	go controller.RunWithContext(ctx)
	return w
}

func (w *watched) note(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = err
	return err
}

// ready waits for the first listing, and fails while the server cannot be watched.
func (w *watched) ready(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, callTimeout, true, func(context.Context) (bool, error) {
		synced := w.synced()
		w.mu.Lock()
		defer w.mu.Unlock()
		return synced, w.err
	})
	if err != nil {
		return fmt.Errorf("watching %s: %w", w.resource, err)
	}
	return nil
}

func (b *Backend) owns(pod *core.Pod) bool {
	return pod.Labels[ownerLabel] == b.session.Owner && strings.HasPrefix(pod.Labels[containerLabel], b.session.Owner) &&
		slices.Contains(b.searched, pod.Namespace)
}

func (b *Backend) cachedPods(name string) []*core.Pod {
	return indexed[*core.Pod](b.pods, name)
}

func indexed[T any](w *watched, job string) []T {
	objects, _ := w.ByIndex(byJob, job) // fails only for an index that does not exist
	typed := make([]T, len(objects))
	for i, object := range objects {
		typed[i] = object.(T)
	}
	return typed
}

// trimPod keeps little of each of the cluster's pods, and none of their commands or variables. All that a pod
// requests becomes its overhead, so trimming it again changes nothing.
func (b *Backend) trimPod(object any) (any, error) {
	pod := object.(*core.Pod)
	trimmed := &core.Pod{
		ObjectMeta: meta.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace, UID: pod.UID, ResourceVersion: pod.ResourceVersion},
		Spec: core.PodSpec{
			NodeName: pod.Spec.NodeName,
			Overhead: podresources.PodRequests(pod, podresources.PodResourcesOptions{UseStatusResources: true}),
		},
		Status: core.PodStatus{Phase: pod.Status.Phase},
	}
	if b.owns(pod) {
		trimmed.Labels, trimmed.Status = pod.Labels, pod.Status
		trimmed.CreationTimestamp, trimmed.DeletionTimestamp = pod.CreationTimestamp, pod.DeletionTimestamp
	}
	return trimmed, nil
}

func trimNode(object any) (any, error) {
	node := object.(*core.Node)
	node.ManagedFields, node.Annotations, node.Status.Images = nil, nil, nil
	return node, nil
}

func (b *Backend) podChanged(object any) {
	pod := object.(*core.Pod)
	own := b.owns(pod)
	if pod.Spec.NodeName == "" || ended(pod) {
		b.loads.drop(cache.MetaObjectToName(pod))
	} else {
		b.loads.put(cache.MetaObjectToName(pod), claim{pod.Spec.NodeName, own, b.types.amounts(pod.Spec.Overhead)})
	}
	if own {
		b.session.Changed(podStatus(pod.Labels[containerLabel], pod, b.abandoned(pod)))
	}
}

// podDeleted gets a tombstone for a deletion that the watch missed.
func (b *Backend) podDeleted(object any) {
	if tombstone, missed := object.(cache.DeletedFinalStateUnknown); missed {
		object = tombstone.Obj
	}
	pod, known := object.(*core.Pod)
	if !known {
		return
	}
	b.loads.drop(cache.MetaObjectToName(pod))
	if !b.owns(pod) {
		return
	}
	status := podStatus(pod.Labels[containerLabel], pod, false)
	if !status.State.Ended() {
		status = bridge.Status{Name: status.Name, State: bridge.Absent}
	}
	b.session.Changed(status)
}

func (b *Backend) podNotCreated(object any) {
	event := object.(*core.Event)
	if name := event.InvolvedObject.Name; strings.HasPrefix(name, b.session.Owner) && len(b.cachedPods(name)) == 0 {
		// The event may be a namesake's, or old. Absent has the bridge call Find, which knows.
		b.session.Changed(bridge.Status{Name: name, State: bridge.Absent})
	}
}

func (b *Backend) whyNoPod(job *batch.Job) string {
	var events []*core.Event
	if failures := b.failures[job.Namespace]; failures != nil {
		events = indexed[*core.Event](failures, string(job.UID))
	}
	if len(events) == 0 {
		return "its Job has no pod yet"
	}
	return slices.MaxFunc(events, func(a, b *core.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}
