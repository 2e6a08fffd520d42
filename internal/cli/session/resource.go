package session

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/heddle-io/heddle/internal/resources"
)

// ResourceFlags gives a resource, whole or type by type.
type ResourceFlags struct {
	Resource []string `short:"r" sep:"none" aliases:"resources" placeholder:"AMOUNTS" help:"Amounts in any form, such as memory=4Gi,vcores=2,yarn.io/gpu=1. May be repeated."`
	Memory   string   `short:"m" placeholder:"SIZE" help:"Memory, such as 4Gi. A bare number is MiB."`
	VCores   string   `name:"vcores" aliases:"cores,cpus" placeholder:"N" help:"Virtual cores."`
	GPUs     string   `name:"gpus" aliases:"gpu" placeholder:"N" help:"GPUs, as the type yarn.io/gpu."`
}

const gpuType = "yarn.io/gpu"

// OverMachine is Over, on this machine's memory and cores.
func (f *ResourceFlags) OverMachine() (resources.Resource, error) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return nil, fmt.Errorf("measure memory: %w", err)
	}
	return f.Over(resources.Resource{{Name: resources.Memory, Value: int64(memory.Total >> 20)}, {Name: resources.VCores, Value: int64(runtime.NumCPU())}})
}

// Over returns base with the flags' amounts in place of its own. It is nil if both are empty.
func (f *ResourceFlags) Over(base resources.Resource) (resources.Resource, error) {
	var given []resources.Amount
	for _, text := range f.Resource {
		r, err := resources.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("--resource: %w", err)
		}
		given = append(given, r...)
	}
	for _, flag := range []struct{ flag, name, text string }{
		{"memory", resources.Memory, f.Memory}, {"vcores", resources.VCores, f.VCores}, {"gpus", gpuType, f.GPUs},
	} {
		if flag.text == "" {
			continue
		}
		amount, err := resources.ParseAmount(flag.name, flag.text)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", flag.flag, err)
		}
		given = append(given, amount)
	}
	if given == nil {
		return base, nil
	}
	for _, amount := range base {
		if !slices.ContainsFunc(given, func(a resources.Amount) bool { return a.Name == amount.Name }) {
			given = append(given, amount)
		}
	}
	return resources.New(given...)
}
