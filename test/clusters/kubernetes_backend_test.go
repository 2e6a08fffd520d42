//go:build clusters

package clusters

import (
	"fmt"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/kubernetes"
)

// backend returns one with the bridge's permissions, which runs every tenant's jobs in the namespace.
func (k *kubeCluster) backend(t testing.TB, namespace string, o kubernetes.Options) bridge.Backend {
	config, err := restConfig(k.kubeconfig)
	must(t, err)
	o.Namespaces, o.Image = bridge.Tenants{"*": namespace}, "busybox"
	backend, err := kubernetes.New(config, o)
	must(t, err)
	return backend
}

// drive gives a test a namespace of its own.
func (k *kubeCluster) drive(t *testing.T, o kubernetes.Options) (d *driver, namespace string) {
	t.Parallel()
	namespace = k.addNamespace(t)
	return drive(t, k.backend(t, namespace, o)), namespace
}

// labelled keeps other tests' pods from a node.
func labelled(label string, more ...string) func(*core.Node) {
	return func(node *core.Node) {
		node.Labels[kubernetes.DefaultLabelKey] = label
		for _, pair := range more {
			key, value, _ := strings.Cut(pair, "=")
			node.Labels[key] = value
		}
	}
}

// addPod binds somebody else's pod to a node. Its sidecar asks for as much as its container.
func (k *kubeCluster) addPod(t testing.TB, node, requests string) *core.Pod {
	container := core.Container{Name: "main", Image: "busybox", Command: []string{"sleep", "3600"}}
	container.Resources.Limits = resourceList(requests)
	sidecar := container
	sidecar.Name, sidecar.RestartPolicy = "sidecar", new(core.ContainerRestartPolicyAlways)
	pod, err := k.core.Pods("default").Create(t.Context(), &core.Pod{
		ObjectMeta: meta.ObjectMeta{GenerateName: "other-"},
		Spec:       core.PodSpec{NodeName: node, Containers: []core.Container{container}, InitContainers: []core.Container{sidecar}},
	}, meta.CreateOptions{})
	must(t, err)
	return pod
}

func (k *kubeCluster) pods(t testing.TB, namespace string) []core.Pod {
	pods, err := k.core.Pods(namespace).List(t.Context(), meta.ListOptions{})
	must(t, err)
	return pods.Items
}

func (k *kubeCluster) awaitNoPods(t testing.TB, namespace string) {
	t.Helper()
	await(t, "the pods to go", func() error { return is(len(k.pods(t, namespace)), 0) })
}

func testKubernetesBackend(t *testing.T, k *kubeCluster) {
	t.Run("node states", func(t *testing.T) {
		d, _ := k.drive(t, kubernetes.Options{Tolerate: []string{"gpu"}})
		taint := func(key string, effect core.TaintEffect) func(*core.Node) {
			return func(n *core.Node) { n.Spec.Taints = []core.Taint{{Key: key, Effect: effect}} }
		}
		k.addNode(t, "s-cordoned", labelled("s"), func(n *core.Node) { n.Spec.Unschedulable = true })
		k.addNode(t, "s-down", labelled("s"), func(n *core.Node) { n.Status.Conditions[0].Status = core.ConditionUnknown })
		k.addNode(t, "s-shunned", labelled("s2"), taint("old", core.TaintEffectPreferNoSchedule))
		k.addNode(t, "s-tainted", labelled("s"), taint("system", core.TaintEffectNoSchedule))
		k.addNode(t, "s-tolerated", labelled("s3", kubernetes.DefaultRackKey+"=R1"), taint("gpu", core.TaintEffectNoSchedule))
		d.awaitNodes("s-",
			"s-cordoned draining label=s rack= 8000/32768/2 others=0/0/0",
			"s-down unhealthy label=s rack= 8000/32768/2 others=0/0/0",
			"s-shunned running label=s2 rack= 8000/32768/2 others=0/0/0",
			"s-tainted draining label=s rack= 8000/32768/2 others=0/0/0",
			"s-tolerated running label=s3 rack=R1 8000/32768/2 others=0/0/0")
		d.wantNode(bridge.Container{Label: "s3"}, "s-tolerated")
	})

	t.Run("others, GPUs and the limit of pods", func(t *testing.T) {
		d, _ := k.drive(t, kubernetes.Options{})
		k.addNode(t, "o-1", labelled("o"), func(n *core.Node) { n.Status.Allocatable = resourceList("cpu=8,memory=32Gi,pods=3,nvidia.com/gpu=4") })
		size := bridge.Resources{MilliCores: 250, MemoryMiB: 768, Custom: map[string]int64{bridge.GPU: 2}}
		d.await(d.start(bridge.Container{Label: "o", Resources: size}, forEver), bridge.Running, "")
		k.addPod(t, "o-1", "cpu=750m,memory=1Gi,nvidia.com/gpu=1")
		d.awaitNodes("o-", "o-1 running label=o rack= 8000/32768/4 others=1500/2048/2")
		d.await(d.start(bridge.Container{Label: "o", Resources: size}, forEver), bridge.Pending, "Insufficient nvidia.com/gpu")

		last := k.addPod(t, "o-1", "cpu=1m")
		d.awaitNodes("o-", "o-1 running label=o rack= 8000/32768/4 others=7750/32000/2")
		must(t, k.core.Pods(last.Namespace).Delete(t.Context(), last.Name, meta.DeleteOptions{}))
		d.awaitNodes("o-", "o-1 running label=o rack= 8000/32768/4 others=1500/2048/2")
	})

	t.Run("a standby group", func(t *testing.T) {
		group, err := kubernetes.ParseGroup("pool=big,max=2,cpu=8,memory=32Gi,nvidia.com/gpu=2,label=g")
		must(t, err)
		d, _ := k.drive(t, kubernetes.Options{Standby: []kubernetes.Group{group}})
		d.awaitNodes("standby", "standby_big_1 standby label=g rack= 8000/32768/2 others=0/0/0", "standby_big_2 standby label=g rack= 8000/32768/2 others=0/0/0")
		c := d.start(bridge.Container{Label: "g", Planned: "standby_big_1"}, forEver)
		d.await(c, bridge.Pending, "Unschedulable") // which is what an autoscaler acts on
		k.addNode(t, "g-1", labelled("g", "pool=big"))
		must(t, is(d.await(c, bridge.Running, "").Node, "g-1"))
		d.awaitNodes("standby", "standby_big_2 standby label=g rack= 8000/32768/2 others=0/0/0")
	})

	t.Run("plan and locality", func(t *testing.T) {
		d, _ := k.drive(t, kubernetes.Options{RackKey: "rack"})
		for i := 1; i <= 3; i++ {
			k.addNode(t, fmt.Sprint("p-", i), labelled("p", fmt.Sprint("rack=r", i)))
		}
		// Left alone, the scheduler would choose an emptier node each time.
		k.addPod(t, "p-2", "cpu=3,memory=12Gi")
		d.wantNode(bridge.Container{Label: "p", Nodes: []string{"p-3"}, Strict: true}, "p-3") // so the scheduler knows all three
		d.wantNode(bridge.Container{Label: "p", Planned: "p-2"}, "p-2")
		d.wantNode(bridge.Container{Label: "p", Racks: []string{"r2"}}, "p-2")
		d.wantNode(bridge.Container{Label: "p", Planned: "p-1", Nodes: []string{"p-2", "elsewhere", "Not a name"}, Strict: true}, "p-2")
		large := bridge.Resources{MilliCores: 4000, MemoryMiB: 64}
		d.wantNode(bridge.Container{Label: "p", Planned: "p-2", Resources: large, Racks: []string{"r2", "r3"}, Strict: true}, "p-3")
		d.await(d.start(bridge.Container{Label: "p", Resources: large, Racks: []string{"r2"}, Strict: true}, forEver), bridge.Pending, "Unschedulable")
		d.await(d.start(bridge.Container{Nodes: []string{"p-1"}, Strict: true}, forEver), bridge.Pending, "Unschedulable") // it has no label
	})

	t.Run("text stays text", func(t *testing.T) {
		d, _ := k.drive(t, kubernetes.Options{})
		d.checkTextStaysText(bridge.Container{})
	})

	t.Run("a tenant gets another namespace", func(t *testing.T) {
		d, namespace := k.drive(t, kubernetes.Options{})
		d.checkRemapping(k.backend(t, k.addNamespace(t), kubernetes.Options{}), bridge.Absent)
		k.awaitNoPods(t, namespace)
	})

	t.Run("settings", func(t *testing.T) {
		d, namespace := k.drive(t, kubernetes.Options{Allow: []string{"labels"}})
		d.run(bridge.Container{}, api.Payload{Command: []string{"true"}, Kubernetes: []byte(`{"labels": {"team": "red"}}`)})
		pod := k.pods(t, namespace)[0]
		if pod.Labels["team"] != "red" || len(pod.Spec.Volumes) > 0 {
			t.Errorf("want the label and no token, got %+v", pod)
		}
		d.wantRefusal(d.fill(bridge.Container{}, api.Payload{Command: []string{"true"}, Kubernetes: []byte(`{"labels": {"team": "a b"}}`)}), `"a b"`)
	})

	t.Run("an eviction is a loss, also once the pod has gone", func(t *testing.T) {
		d, namespace := k.drive(t, kubernetes.Options{})
		c := d.start(bridge.Container{}, forEver)
		d.await(c, bridge.Running, "")
		must(t, k.core.Pods(namespace).EvictV1(t.Context(), &policy.Eviction{ObjectMeta: meta.ObjectMeta{Name: k.pods(t, namespace)[0].Name}}))
		k.awaitNoPods(t, namespace)
		d.await(c, bridge.Lost, "DisruptionTarget")
	})

	t.Run("a pod whose node is deleted is lost", func(t *testing.T) {
		d, _ := k.drive(t, kubernetes.Options{})
		k.addNode(t, "doomed", labelled("doomed"))
		c := d.start(bridge.Container{Label: "doomed"}, forEver)
		d.await(c, bridge.Running, "")
		k.kubectl(t, "delete", "node", "doomed")
		d.awaitNodes("doomed")
		d.await(c, bridge.Lost, "")
	})

	t.Run("a deleted pod on a node that does not answer is lost", func(t *testing.T) {
		d, namespace := k.drive(t, kubernetes.Options{Allow: []string{"terminationGracePeriodSeconds"}})
		k.addNode(t, "silent", labelled("silent"))
		payload := api.Payload{Command: forEver.Command, Image: imageLate, Kubernetes: []byte(`{"terminationGracePeriodSeconds": 1}`)}
		c := d.start(bridge.Container{Label: "silent"}, payload)
		d.await(c, bridge.Pending, imageLate)
		// What the node lifecycle controller would do.
		k.kubectl(t, "patch", "node", "silent", "--subresource=status", `--patch={"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`)
		must(t, k.core.Pods(namespace).Delete(t.Context(), k.pods(t, namespace)[0].Name, meta.DeleteOptions{}))
		d.await(c, bridge.Lost, "does not answer")
	})

	t.Run("48 a pod whose Job was deleted is stopped too, and its log is kept", func(t *testing.T) {
		d, namespace := k.drive(t, kubernetes.Options{})
		c := d.start(bridge.Container{}, shell("echo begun; exec sleep 3600"))
		await(t, "output", func() error { return is(d.logs(c), "begun\n") })
		k.kubectl(t, "delete", "job", c.Name, "--namespace="+namespace, "--cascade=orphan")
		d.await(c, bridge.Running, "")
		must(t, d.Stop(t.Context(), c))
		k.awaitNoPods(t, namespace)
		d.await(c, bridge.Absent, "")
		must(t, is(d.logs(c), "begun\n"))
	})

	t.Run("49 somebody else's Job of that name", func(t *testing.T) {
		d, namespace := k.drive(t, kubernetes.Options{})
		c := d.fill(bridge.Container{}, forEver)
		k.kubectl(t, "create", "job", c.Name, "--namespace="+namespace, "--image=busybox", "--", "true")
		d.wantRefusal(c, "not this bridge's")
		d.checkLeftAlone(c)
		must(t, is(k.kubectl(t, "get", "job", c.Name, "--namespace="+namespace, "--output=jsonpath={.metadata.deletionTimestamp}"), ""))
	})

	t.Run("the shipped roles allow no more", func(t *testing.T) {
		d, namespace := k.drive(t, kubernetes.Options{})
		elsewhere := drive(t, k.backend(t, "default", kubernetes.Options{}))
		elsewhere.wantRefusal(d.fill(bridge.Container{}, forEver), "forbidden")
		_, err := elsewhere.List(t.Context())
		must(t, err)
		rights := k.kubectl(t, "auth", "can-i", "--list", "--namespace="+namespace, "--as=system:serviceaccount:heddle:heddle-bridge")
		for _, word := range []string{"secrets", "exec", "patch", "update"} {
			if strings.Contains(rights, word) {
				t.Errorf("the bridge has %s:\n%s", word, rights)
			}
		}
	})
}
