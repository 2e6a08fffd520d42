package rm

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/heddle-io/heddle/internal/resources"
)

// Node is a NodeManager as the ResourceManager sees it.
type Node struct {
	ID     string   `json:"id"` // host:port
	Host   string   `json:"nodeHostName"`
	Rack   string   `json:"rack"`
	State  string   `json:"state"`
	Labels []string `json:"nodeLabels"`

	// Hadoop 2 has only these four figures.
	UsedMemory      int64 `json:"usedMemoryMB"`
	AvailableMemory int64 `json:"availMemoryMB"`
	UsedVCores      int64 `json:"usedVirtualCores"`
	AvailableVCores int64 `json:"availableVirtualCores"`

	UsedResource      *Resource `json:"usedResource"`
	AvailableResource *Resource `json:"availableResource"`
	TotalResource     *Resource `json:"totalResource"`
}

// Resource is the REST form of a resource.
type Resource struct {
	Memory int64 `json:"memory"`
	VCores int64 `json:"vCores"`
	Types  struct {
		List []ResourceType `json:"resourceInformation"`
	} `json:"resourceInformations,omitzero"`
}

// ResourceType is the amount of one type. The list of them repeats memory and vcores.
type ResourceType struct {
	Name  string         `json:"name"`
	Units resources.Unit `json:"units"`
	Value int64          `json:"value"`
}

// custom lists the types besides memory and vcores. A nil resource has none.
func (r *Resource) custom() []ResourceType {
	if r == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Types.List), func(t ResourceType) bool {
		return t.Name == "memory-mb" || t.Name == resources.VCores
	})
}

// Capacity is the node's total where the ResourceManager gives one, else what is used plus what is
// available.
func (n Node) Capacity() resources.Resource {
	if total := n.TotalResource; total != nil {
		return resourceOf(total.Memory, total.VCores, total.custom())
	}
	types := n.AvailableResource.custom()
	for _, used := range n.UsedResource.custom() {
		if i := slices.IndexFunc(types, func(t ResourceType) bool { return t.Name == used.Name }); i >= 0 {
			types[i].Value += used.Value
		}
	}
	return resourceOf(n.UsedMemory+n.AvailableMemory, n.UsedVCores+n.AvailableVCores, types)
}

// Available is what the node has free.
func (n Node) Available() resources.Resource {
	return resourceOf(n.AvailableMemory, n.AvailableVCores, n.AvailableResource.custom())
}

// resourceOf takes a negative figure as zero. A scheduler that counts only memory hands out more
// vcores than a node has.
func resourceOf(memory, vcores int64, custom []ResourceType) resources.Resource {
	resource := resources.Resource{{Name: resources.Memory, Value: max(memory, 0)}, {Name: resources.VCores, Value: max(vcores, 0)}}
	slices.SortFunc(custom, func(a, b ResourceType) int { return cmp.Compare(a.Name, b.Name) })
	for _, t := range custom {
		if t.Value > 0 {
			resource = append(resource, resources.Amount{Name: t.Name, Value: t.Value, Unit: t.Units})
		}
	}
	return resource
}

// Nodes lists the nodes in every state.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	var answer nodesReply
	if err := c.do(ctx, call{method: http.MethodGet, path: "nodes", reply: &answer}); err != nil {
		return nil, err
	}
	return answer.Nodes.Value.Node, nil
}

type nodesReply struct {
	Nodes member[struct {
		Node []Node `json:"node"`
	}] `json:"nodes"`
}

func (r *nodesReply) check() error {
	if !r.Nodes.Present {
		return errors.New(`it has no "nodes"`)
	}
	return nil
}
