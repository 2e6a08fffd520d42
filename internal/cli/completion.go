package cli

import (
	"io"

	"github.com/heddle-io/heddle/internal/cli/session"
)

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (*completionCommand) Help() string {
	return `Have your shell read the output when it starts: eval "$(heddle completion bash)" in ~/.bashrc, the same with zsh in ~/.zshrc, or "heddle completion fish | source" in config.fish.

Example:

  heddle completion bash`
}

// completionScripts have the shell run heddle with the line so far in COMP_LINE, and offer what it prints.
var completionScripts = map[string]string{
	"bash": "complete -o default -C heddle heddle\n",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -o default -C heddle heddle\n",
	"fish": "complete -c heddle -a '(env COMP_LINE=(commandline -cp) heddle)'\n",
}

func (cmd *completionCommand) Run(s *session.Session) error {
	if s.JSON {
		return s.PrintJSON(map[string]string{"shell": cmd.Shell, "script": completionScripts[cmd.Shell]})
	}
	_, err := io.WriteString(s.Stdout, completionScripts[cmd.Shell])
	return err
}
