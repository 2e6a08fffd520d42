package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

const (
	// maxDepth is well above the depth of any document, and stops an anchor that contains itself.
	maxDepth = 32
	// maxRepeats bounds the nodes that aliases may add to a document.
	maxRepeats = 1_000_000
	// maxJSONBytes bounds what aliases of long texts may add.
	maxJSONBytes = 128 << 20
)

// ErrEmpty is the fault of a text with nothing but blanks and comments, which is what a failed command
// leaves in a pipe or a file.
var ErrEmpty = errors.New("the document is empty")

// ToJSON returns the one document in a YAML or JSON text. Its error is a *LineError that names the text
// as file, and holds ErrEmpty if there is no document.
func ToJSON(file string, text []byte) (jsontext.Value, error) {
	// JSON is spared the YAML reader, which takes far more memory and lacks some of JSON's escapes.
	if jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)) {
		return text, nil
	}
	document, err := yamlToJSON(text)
	if fault, ok := errors.AsType[*LineError](err); ok {
		fault.File = file
	}
	return document, err
}

// faultAt is an error at a line of the file being read, whose name ToJSON fills in.
func faultAt(line int, format string, args ...any) error {
	return &LineError{Line: line, Err: fmt.Errorf(format, args...)}
}

// yamlToJSON translates a document without judging it. Keys are always text and numbers keep their
// digits, so a subcluster may be called 007 and a weight loses nothing to floating point.
func yamlToJSON(text []byte) (jsontext.Value, error) {
	dec := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		if err := dec.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, yamlError(text, err)
		}
		if content := document.Content[0]; content.ShortTag() != "!!null" {
			if root != nil {
				return nil, faultAt(document.Line, "a second document starts here, but the file may hold only one")
			}
			root = content
		}
	}
	if root == nil {
		return nil, &LineError{Line: 1, Err: ErrEmpty}
	}
	var t translator
	err := t.node(root, 0)
	return t.json, err
}

var yamlErrorText = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// slips are common mistakes for which the library's words do not name the cause.
var slips = []struct {
	line   *regexp.Regexp
	fix    string
	inJSON bool // it is a slip within braces too
}{
	{regexp.MustCompile("(?m)^```"), "remove the ``` around it", true},
	{regexp.MustCompile(`(?m)^[ \t]*//`), "begin a comment with #, not //", true},
	{regexp.MustCompile(`(?m)^[^#\n]*[ \t{,]\*[ \t]*:`), `write the key * in quotes, as "*"`, false},
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^#\s]`), "indent with spaces, not tabs", false},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{a0}`), "replace the no-break space with a plain one", false},
}

func yamlError(text []byte, err error) error {
	isJSON := bytes.HasPrefix(bytes.TrimSpace(text), []byte("{"))
	for _, slip := range slips {
		if at := slip.line.FindIndex(text); at != nil && (slip.inJSON || !isJSON) {
			return faultAt(1+bytes.Count(text[:at[0]], []byte("\n")), "not valid YAML: %s", slip.fix)
		}
	}
	line, cause := 1, err.Error()
	if match := yamlErrorText.FindStringSubmatch(cause); match != nil {
		line, _ = strconv.Atoi(match[1])
		cause = match[2]
	}
	return faultAt(max(line, 1), "not valid YAML: %s", cause)
}

type translator struct {
	json    []byte
	aliases int // how many enclose the node being translated
	repeats int
}

// enter follows an alias, and counts a node against the limits.
func (t *translator) enter(n *yaml.Node, depth int, visit func(*yaml.Node) error) error {
	if n.Kind == yaml.AliasNode {
		t.aliases++
		defer func() { t.aliases-- }()
		n = n.Alias
	}
	if t.aliases > 0 {
		t.repeats++
	}
	if depth > maxDepth || t.repeats > maxRepeats || len(t.json) > maxJSONBytes {
		return faultAt(n.Line, "the document is nested too deeply, or its aliases make it too large")
	}
	return visit(n)
}

func (t *translator) node(n *yaml.Node, depth int) error {
	return t.enter(n, depth, func(n *yaml.Node) (err error) {
		switch n.Kind {
		case yaml.MappingNode:
			t.json = append(t.json, '{')
			err = t.pairs(n, depth, map[string]bool{})
			t.close('}')
		case yaml.SequenceNode:
			t.json = append(t.json, '[')
			for i := 0; i < len(n.Content) && err == nil; i++ {
				err = t.node(n.Content[i], depth+1)
				t.json = append(t.json, ',')
			}
			t.close(']')
		default:
			t.scalar(n)
		}
		return err
	})
}

func (t *translator) close(bracket byte) {
	t.json = append(bytes.TrimSuffix(t.json, []byte(",")), bracket)
}

// pairs writes the members of a mapping that are not yet written, and then those that it merges with `<<`.
func (t *translator) pairs(mapping *yaml.Node, depth int, written map[string]bool) error {
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		key, content := mapping.Content[i], mapping.Content[i+1]
		if key.Kind != yaml.ScalarNode {
			return faultAt(key.Line, "a key must be plain text")
		}
		if first, repeated := lines[key.Value]; repeated {
			return faultAt(key.Line, "%s: the key is given twice, first on line %d", Printable(key.Value), first)
		}
		lines[key.Value] = key.Line
		switch {
		case key.ShortTag() == "!!merge" && content.Kind == yaml.SequenceNode:
			merged = content.Content
		case key.ShortTag() == "!!merge":
			merged = []*yaml.Node{content}
		case written[key.Value]:
			t.repeats++
		default:
			written[key.Value] = true
			t.text(key.Value)
			t.json = append(t.json, ':')
			if err := t.node(content, depth+1); err != nil {
				return err
			}
			t.json = append(t.json, ',')
		}
	}
	for _, source := range merged {
		err := t.enter(source, depth+1, func(source *yaml.Node) error {
			if source.Kind != yaml.MappingNode {
				return faultAt(source.Line, "only a table can be merged with <<")
			}
			return t.pairs(source, depth+1, written)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *translator) scalar(n *yaml.Node) {
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		t.json = append(t.json, "null"...)
	case tag == "!!bool" && (strings.EqualFold(n.Value, "true") || strings.EqualFold(n.Value, "false")):
		t.json = append(t.json, strings.ToLower(n.Value)...)
	case (tag == "!!int" || tag == "!!float") && jsonNumber(n.Value) != nil:
		t.json = append(t.json, jsonNumber(n.Value)...)
	default:
		t.text(n.Value)
	}
}

func (t *translator) text(text string) {
	t.json, _ = jsontext.AppendQuote(t.json, text) // the YAML reader has already refused invalid UTF-8
}

// jsonNumber respells .5, 2. and +3 for JSON. It returns nil for forms such as 010 and .nan, which stay text.
func jsonNumber(text string) jsontext.Value {
	text = strings.TrimSuffix(strings.TrimPrefix(text, "+"), ".")
	if sign, digits, found := strings.Cut(text, "."); found && (sign == "" || sign == "-") {
		text = sign + "0." + digits
	}
	if number := jsontext.Value(text); number.Kind() == '0' && number.IsValid() {
		return number
	}
	return nil
}

// LineOf returns the line of a key in a YAML or JSON text, or of the nearest key above it that is written
// there.
func LineOf(text []byte, path []string) int {
	var document yaml.Node
	if yaml.Unmarshal(text, &document) != nil || len(document.Content) == 0 {
		return 1
	}
	n := document.Content[0]
	line := n.Line
	for _, key := range path {
		if n.Kind == yaml.AliasNode {
			n = n.Alias
		}
		parent := n
		if i, err := strconv.Atoi(key); err == nil && parent.Kind == yaml.SequenceNode && i >= 0 && i < len(parent.Content) {
			n, line = parent.Content[i], parent.Content[i].Line
		}
		for i := 0; parent.Kind == yaml.MappingNode && i+1 < len(parent.Content); i += 2 {
			if parent.Content[i].Value == key {
				n, line = parent.Content[i+1], parent.Content[i].Line
			}
		}
		if n == parent {
			break
		}
	}
	return line
}
