package auditcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/heddle-io/heddle/internal/audit"
	"github.com/heddle-io/heddle/internal/cli/session"
)

type exportCommand struct {
	File   string     `arg:"" optional:"" help:"The archive to write."`
	Output string     `short:"o" aliases:"out,archive" placeholder:"FILE" help:"The archive to write, as a flag."`
	Force  bool       `help:"Replace the file if it exists."`
	Range  rangeFlags `embed:""`
}

func (exportCommand) Help() string {
	return `The archive holds the inputs with their payloads, the decisions, and the state to start from, so only
its owner may read it. The file appears once it is complete.

Example:

  heddle export all.heddle
  heddle export may.heddle --since 2030-05-01 --until 2030-05-31`
}

func (c *exportCommand) Run(s *session.Session) error {
	if (c.File == "") == (c.Output == "") {
		return errors.New("name one file to write, as in: heddle export all.heddle")
	}
	path := c.File + c.Output
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	} else if err == nil && info.Size() > 0 && !c.Force {
		return fmt.Errorf("%s exists; --force replaces it", path)
	}
	var result struct {
		File  string `json:"file"`
		Bytes int64  `json:"bytes"`
		*audit.Exported
	}
	result.File = path
	err := withHistory(s, c.Range, "", "exporting", func(ctx context.Context, h *audit.History) (err error) {
		result.Bytes, err = writeWhole(path, func(file *os.File) (err error) {
			result.Exported, err = audit.Export(ctx, h, file)
			return err
		})
		return err
	})
	if err != nil {
		return negativeIfBroken(err)
	}
	if s.JSON {
		return s.PrintJSON(result)
	}
	s.Printf("Wrote %s: %d inputs in %d bytes.\n", path, result.Inputs, result.Bytes)
	s.Printf("  inputs      %s\n", describeExtent(result.Extent))
	s.Printf("  chain head  %s (commit %d)\n", result.Head.Hash, result.Head.Commit)
	return nil
}

// writeWhole leaves either the complete file or nothing, and returns its size.
func writeWhole(path string, write func(*os.File) error) (int64, error) {
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return 0, fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := write(file); err != nil {
		return 0, err
	}
	info, err := file.Stat()
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	return info.Size(), os.Rename(file.Name(), path)
}
