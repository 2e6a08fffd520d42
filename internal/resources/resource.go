package resources

// The two resource types that every federation has.
const (
	Memory = "memory"
	VCores = "vcores"
)

// MaxTypes bounds the resource types of a federation, memory and vcores included.
const MaxTypes = 64

// Unit is one of Hadoop's unit suffixes, such as "Mi" or "k". The empty unit is a bare number.
type Unit string

// Amount is a quantity of one resource type. A bare number is in the type's own unit: MiB for
// memory, and the declared unit for a custom type.
type Amount struct {
	Name  string
	Value int64
	Unit  Unit
}

// Resource is a set of amounts by name, as events and configs write it: memory, then vcores, then
// custom types by name, each at most once and none negative. It is never changed once made.
type Resource []Amount
