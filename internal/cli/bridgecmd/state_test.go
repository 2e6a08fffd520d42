package bridgecmd

import (
	"os"
	"path/filepath"
	"testing"
)

func TestStateFollowsHomeUnlessItIsInTheAccountsHomeAlready(t *testing.T) {
	const below = "/.local/state/heddle"
	home, account := t.TempDir(), t.TempDir()
	if err := os.MkdirAll(filepath.Join(account+below, "heddle/old"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ folder, home, account, want string }{
		{"heddle/new", home, account, home + below},
		{"heddle/old", home, account, account + below},
		{"heddle/new", "", account, account + below},
		{"heddle/new", "", "", ""},
	} {
		if got := defaultState(c.folder, c.home, c.account); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
