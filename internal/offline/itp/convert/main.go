// Convert turns a directory of the ITP trace into jobs.csv and nodes.csv for `heddle simulate`.
//
//	go run ./internal/offline/itp/convert TRACE_DIR OUTPUT_DIR
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/heddle-io/heddle/internal/offline/itp"
)

func main() {
	if err := convert(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "convert:", err)
		os.Exit(2)
	}
}

func convert(args []string) error {
	if len(args) != 2 {
		return errors.New("usage: convert TRACE_DIR OUTPUT_DIR")
	}
	jobs, err := itp.Read(args[0])
	if err != nil {
		return err
	}
	var jobsFile, nodesFile bytes.Buffer
	if err := errors.Join(itp.WriteJobs(&jobsFile, jobs), itp.WriteNodes(&nodesFile), os.MkdirAll(args[1], 0o777)); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(args[1], "jobs.csv"), jobsFile.Bytes(), 0o666),
		os.WriteFile(filepath.Join(args[1], "nodes.csv"), nodesFile.Bytes(), 0o666),
	)
}
