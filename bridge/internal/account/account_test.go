package account

import (
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestTheBridgesOwnUserNeedsNoCredential(t *testing.T) {
	for _, path := range []string{os.Getenv("PATH"), t.TempDir()} { // with getent, and without
		t.Setenv("PATH", path)
		byNumber, err := Find(strconv.Itoa(os.Geteuid()))
		if err != nil || byNumber.Credential != nil {
			t.Fatalf("got %+v, %v", byNumber, err)
		}
		if byName, err := Find(byNumber.Name); err != nil || byName != byNumber {
			t.Errorf("by name it is %+v, %v", byName, err)
		}
		if _, err := Find("--no-such-user"); err == nil {
			t.Error("an unknown user was found")
		}
	}
}

func TestAUserOfADirectoryService(t *testing.T) {
	bin := t.TempDir()
	for program, answer := range map[string]string{"getent": "ada:*:70001:70002::/dev/null:/bin/sh", "id": "70002 70003"} {
		if err := os.WriteFile(filepath.Join(bin, program), []byte("#!/bin/sh\necho '"+answer+"'\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", bin)
	a, err := Find("ada")
	if os.Geteuid() != 0 {
		if err == nil || !strings.Contains(err.Error(), "only root") {
			t.Errorf("got %+v, %v", a, err)
		}
		return
	}
	want := &syscall.Credential{Uid: 70001, Gid: 70002, Groups: []uint32{70002, 70003}}
	if err != nil || !reflect.DeepEqual(a.Credential, want) || a.Workdir("sub") != "/tmp/sub" {
		t.Errorf("got %+v, %v", a, err)
	}
}
