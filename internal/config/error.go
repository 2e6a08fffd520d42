package config

// Error says why a document is refused. Its words depend on the document alone, because they are published
// as a decision.
type Error struct {
	Key     string // such as "queues.root.ml.*.route"; empty when the fault is in the whole document
	Message string

	path []string // Key, in its parts
}

func (e *Error) Error() string {
	if e.Key == "" {
		return e.Message
	}
	return e.Key + ": " + e.Message
}
