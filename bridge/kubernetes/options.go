package kubernetes

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/heddle-io/heddle/bridge"
)

// Options says where and how containers run. Only Namespaces is required.
type Options struct {
	// Namespaces maps tenants to the namespaces of their Jobs.
	Namespaces bridge.Tenants
	// Image is for payloads that name none.
	Image string
	// LabelKey and RackKey are the node labels that hold Heddle's label and rack. They default to
	// [DefaultLabelKey] and [DefaultRackKey].
	LabelKey, RackKey string
	// Resources maps Kubernetes' resource names to Heddle's. Besides these, nodes offer cpu and memory, and
	// nvidia.com/gpu as [bridge.GPU] unless the map mentions either.
	Resources map[string]string
	// Tolerate lists the keys of the taints that do not keep containers from a node.
	Tolerate []string
	// Standby declares the node groups that an autoscaler grows.
	Standby []Group
	// Allow lists the settings that a payload's "kubernetes" key may have, each one of [Settings], or a part of
	// one as in "labels.team" and "volumes.emptyDir".
	Allow []string
	// User is the numeric user and group of containers, by default 65534. [ImageUser] leaves it to the image.
	User string
	// ServiceAccount names the account, in each namespace, whose token containers get. By default they get none.
	ServiceAccount string
}

// Defaults and special values of [Options].
const (
	DefaultLabelKey = "heddle.io/label"
	DefaultRackKey  = "heddle.io/rack"
	ImageUser       = "image"
)

func (b *Backend) checkNames() error {
	var problems []error
	for _, name := range b.namespaces {
		problems = append(problems, invalid("namespace", name, content.IsDNS1123Label))
	}
	for _, key := range append([]string{b.options.LabelKey, b.options.RackKey}, b.options.Tolerate...) {
		problems = append(problems, invalid("key", key, content.IsLabelKey))
	}
	if account := b.options.ServiceAccount; account != "" {
		problems = append(problems, invalid("service account", account, content.IsDNS1123Subdomain))
	}
	return cmp.Or(problems...)
}

// invalid applies one of Kubernetes' own checks of a name.
func invalid(what, name string, check func(string) []string) error {
	if faults := check(name); len(faults) > 0 {
		return fmt.Errorf("the %s %q: %s", what, name, faults[0])
	}
	return nil
}
