package textfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle-io/heddle/internal/textfile"
)

func TestReadFileFollowsTheByteOrderMarkAndHasALimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for _, saved := range []string{"é\n", "\ufeffé\n", "\xff\xfe\xe9\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if text, err := textfile.ReadFile(path, int64(len(saved))); err != nil || string(text) != "é\n" {
			t.Errorf("%q: got %q, %v", saved, text, err)
		}
		if _, err := textfile.ReadFile(path, int64(len(saved))-1); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: got %v past the limit", saved, err)
		}
	}
}

func TestRows(t *testing.T) {
	for text, want := range map[string]string{
		"a;b\n1,5;2,5\n":            `1["a" "b"] 2["1,5" "2,5"]`,
		"a\tb\tc\n1\t\t3\n":         `1["a" "b" "c"] 2["1" "" "3"]`,
		"a,b\n\"x\ny\",2\n\n3,4;5,": `1["a" "b"] 2["x\ny" "2"] 5["3" "4;5"]`,
		"a,b\"c\nd,e\n":             `1 bad 2["d" "e"]`,
		"a,\"b\nd,e\n":              `1 fatal`,
		"a\x00,\x00b\x00":           `1 fatal`,
	} {
		var got []string
		for row := range textfile.Rows([]byte(text)) {
			switch {
			case row.Fatal:
				got = append(got, fmt.Sprint(row.Line, " fatal"))
			case row.Err != nil:
				got = append(got, fmt.Sprint(row.Line, " bad"))
			default:
				got = append(got, fmt.Sprintf("%d%q", row.Line, row.Cells))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestPastedTextIsNamedAsTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\na: 1\n```\n":  "f:1: not valid YAML: remove the ```",
		"{\"a\": 1}\n```\n":     "f:2: not valid YAML: remove the ```",
		"// note\n{\"a\": 1}\n": "f:1: not valid YAML: begin a comment with #",
	} {
		if _, err := textfile.ToJSON("f", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
