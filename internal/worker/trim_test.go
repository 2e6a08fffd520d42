package worker

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"github.com/heddle-io/heddle/internal/router"
)

func TestSmallStatesAreRestoredAndLargeOnesReadThrough(t *testing.T) {
	var sound bytes.Buffer
	copying := beginSnapshot(router.New())
	copying.advance(untilDone)
	if _, err := copying.state.WriteTo(&sound); err != nil {
		t.Fatal(err)
	}
	large := make([]byte, 2*maxTrialBytes)
	for name, c := range map[string]struct {
		state  io.Reader
		passes bool
	}{
		"small":          {bytes.NewReader(sound.Bytes()), true},
		"small, cut":     {bytes.NewReader(sound.Bytes()[:sound.Len()/2]), false},
		"large":          {bytes.NewReader(large), true},
		"large, damaged": {io.MultiReader(bytes.NewReader(large), iotest.ErrReader(errors.New("checksum"))), false},
	} {
		if err := verifyState(c.state); (err == nil) != c.passes {
			t.Errorf("%s: %v", name, err)
		}
	}
}
