package itp_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle-io/heddle/internal/offline/itp"
)

func traceDir(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, rows := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("job_id,submission_time,duration,num_gpu\n"+rows), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestJobsAreSortedAndCutIntoContainersThatFitANode(t *testing.T) {
	jobs, err := itp.Read(traceDir(t, map[string]string{"cluster01.csv": "wide,9,60,64", "cluster02.csv": "small,5,30,2\n"}))
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	want := "app,submit_s,duration_s,home,count,memory,vcores,yarn.io/gpu\n" +
		"small,5,30,cluster02,1,131072,16,2\nwide,9,60,cluster01,8,524288,64,8\n"
	if err := itp.WriteJobs(&file, jobs); err != nil || file.String() != want {
		t.Errorf("%s%v", &file, err)
	}
}

func TestBadRowIsNamed(t *testing.T) {
	_, err := itp.Read(traceDir(t, map[string]string{"cluster01.csv": "a,1,1,1\nb,1,long,1"}))
	if err == nil || !strings.Contains(err.Error(), "cluster01.csv") || !strings.Contains(err.Error(), `duration "long"`) {
		t.Errorf("got %v", err)
	}
}
