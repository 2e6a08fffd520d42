package cli

import (
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/version"
)

type versionCommand struct{}

func (*versionCommand) Help() string {
	return `Example:

  heddle version --json`
}

func (*versionCommand) Run(s *session.Session) error {
	if s.JSON {
		return s.PrintJSON(map[string]string{"version": version.String()})
	}
	s.Printf("heddle %s\n", version.String())
	return nil
}
