package resources

// MemoryParts names the eight parts of a Flink process's memory, in the order of Process.Parts.
var MemoryParts = [...]string{
	"framework_heap", "framework_off_heap", "task_heap", "task_off_heap",
	"network", "managed", "metaspace", "overhead",
}

// Process is the spec of a worker process. It is never changed once made.
type Process struct {
	CPU   Amount `cbor:"1,keyasint"` // named VCores
	Slots int32  `cbor:"2,keyasint"`
	// External holds the positive amounts of external resources, in order of the application's own names
	// for them.
	External    []Amount `cbor:"3,keyasint,omitempty"`
	MemoryBytes int64    `cbor:"4,keyasint"` // the total
	// Parts holds the bytes of each of MemoryParts. It is nil for a spec that gives only a total: how that
	// is divided depends on the process's own settings, and makes no difference to its container.
	Parts []int64 `cbor:"5,keyasint,omitempty"`
}

// Key is equal for two specs exactly when CPU, slots, external resources and every part of memory are.
func (p *Process) Key() string { return string(p.AppendJSON(nil)) }

// Resource returns the size of the container that the process needs, with every amount rounded up.
// external maps the application's names for external resources to resource types; a name that it lacks
// gives an *UnmappedError.
func (p *Process) Resource(external map[string]string) (Resource, error) {
	memory, err := Convert(p.MemoryBytes, "", MemoryUnit, RoundUp)
	if err != nil {
		return nil, err
	}
	vcores, err := p.CPU.In("", RoundUp)
	if err != nil {
		return nil, err
	}
	r := append(make(Resource, 0, 2+len(p.External)), Amount{Name: Memory, Value: memory}, Amount{Name: VCores, Value: vcores})
	for _, a := range p.External {
		name, ok := external[a.Name]
		if !ok {
			return nil, &UnmappedError{Name: a.Name}
		}
		value, err := a.In("", RoundUp)
		if err != nil {
			return nil, err
		}
		// Two names may stand for one type.
		earlier, _ := r.Get(name)
		total, fits := multiplyAdd(value, 1, earlier.Value)
		if !fits {
			return nil, &OverflowError{Name: name}
		}
		if r, err = r.set(Amount{Name: name, Value: total}); err != nil {
			return nil, err
		}
	}
	return r, nil
}
