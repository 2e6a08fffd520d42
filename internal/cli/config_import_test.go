package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const yarnFiles = "../yarn/testdata/files/"

func TestImportReadsWhatWindowsSaves(t *testing.T) {
	sh, path := shell{t: t}, filepath.Join(t.TempDir(), "file")
	imported := func(content string) string {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return sh.run("config", "import", path).exits(0)
	}
	for _, name := range []string{"yarn-site.xml", "resource-types.xml", "machine-list.txt", "federation-weights.xml", "routeradmin-save.txt", "weighted-policy-three.json"} {
		content, err := os.ReadFile(yarnFiles + name)
		if err != nil {
			t.Fatal(err)
		}
		want := imported(string(content))
		crlf := strings.ReplaceAll(string(content), "\n", "\r\n")
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Replace(crlf, `"1.0"?>`, `"1.0" encoding="UTF-16"?>`, 1))
		if err != nil {
			t.Fatal(err)
		}
		for _, saved := range []string{"\ufeff" + crlf, utf16} {
			if got := imported(saved); got != want {
				t.Errorf("%s: got\n%s\nwant\n%s", name, got, want)
			}
		}
	}
}
