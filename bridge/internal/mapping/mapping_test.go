package mapping

import (
	"fmt"
	"testing"

	"github.com/heddle-io/heddle/bridge"
)

func TestATenantIsLookedForWhereverItHasBeen(t *testing.T) {
	dir := t.TempDir()
	for _, run := range []struct {
		now  bridge.Tenants
		want string // for ml, ads, web and an unknown tenant
	}{
		{bridge.Tenants{"*": "a", "ads": "b"}, "[a] [b] [a] [a b]"},
		{bridge.Tenants{"*": "c", "ml": "d"}, "[d a] [c b] [c a] [a b c d]"},
		{bridge.Tenants{"ml": "a"}, "[a d] [c b] [c a] [a b c d]"},
	} {
		h, err := Extend(dir, run.now)
		if got := fmt.Sprint(h.Of("ml"), h.Of("ads"), h.Of("web"), h.Of("")); err != nil || got != run.want {
			t.Errorf("after %v: %s, %v; want %s", run.now, got, err, run.want)
		}
	}
}
