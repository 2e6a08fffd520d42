package resources

import "fmt"

// UnknownTypeError reports an amount of a type that is not in the catalog.
type UnknownTypeError struct {
	Name string
}

func (e *UnknownTypeError) Error() string {
	return fmt.Sprintf("resource type %q is neither declared in the config nor reported by a node", e.Name)
}

// OverflowError reports a result that int64 cannot hold. Name is empty when the type is not known.
type OverflowError struct {
	Name string
}

func (e *OverflowError) Error() string {
	if e.Name == "" {
		return "the amount does not fit in 64 bits"
	}
	return fmt.Sprintf("the amount of %s does not fit in 64 bits", e.Name)
}

// UnmappedError reports an external resource of a process that stands for no resource type.
type UnmappedError struct {
	Name string
}

func (e *UnmappedError) Error() string {
	return fmt.Sprintf("external resource %q has no entry under external_resources in the config", e.Name)
}

// FieldError says which member of a resource or a process is wrong.
type FieldError struct {
	Field   string // a path inside the value, such as "vcores" or "memory.task_heap"
	Unknown bool   // the member itself does not exist
	Err     error
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Err.Error() }

func (e *FieldError) Unwrap() error { return e.Err }
