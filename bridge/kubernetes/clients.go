package kubernetes

import (
	"cmp"
	"errors"

	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
)

// groupClient is client-go's typed client for one API group. The generated ones are the same on a scheme of all
// groups, which every heddle command would carry and set up at its start.
type groupClient struct {
	rest.Interface
	parameters runtime.ParameterCodec
}

func newGroupClient(config *rest.Config, path string, version schema.GroupVersion) (groupClient, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(core.AddToScheme(scheme), batch.AddToScheme(scheme)); err != nil {
		return groupClient{}, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = path, &version
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = cmp.Or(config.UserAgent, rest.DefaultKubernetesUserAgent())
	client, err := rest.RESTClientFor(config)
	return groupClient{client, runtime.NewParameterCodec(scheme)}, err
}

func (g groupClient) Jobs(namespace string) *gentype.ClientWithList[*batch.Job, *batch.JobList] {
	return gentype.NewClientWithList("jobs", g.Interface, g.parameters, namespace, empty[batch.Job], empty[batch.JobList], gentype.PrefersProtobuf[*batch.Job]())
}

func (g groupClient) Pods(namespace string) *gentype.ClientWithList[*core.Pod, *core.PodList] {
	return gentype.NewClientWithList("pods", g.Interface, g.parameters, namespace, empty[core.Pod], empty[core.PodList], gentype.PrefersProtobuf[*core.Pod]())
}

func (g groupClient) Nodes() *gentype.ClientWithList[*core.Node, *core.NodeList] {
	return gentype.NewClientWithList("nodes", g.Interface, g.parameters, "", empty[core.Node], empty[core.NodeList], gentype.PrefersProtobuf[*core.Node]())
}

func (g groupClient) logs(pod *core.Pod, options *core.PodLogOptions) *rest.Request {
	return g.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").VersionedParams(options, g.parameters)
}

func empty[T any]() *T { return new(T) }
