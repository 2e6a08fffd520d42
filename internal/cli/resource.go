package cli

import (
	"encoding/base64"

	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/resources"
)

type resourceCommand struct {
	Value string `arg:"" help:"A resource as a JSON object, in YARN's text, or as a ResourceProto in base64."`
	To    string `enum:"json,text,proto" default:"json" placeholder:"FORM" help:"The form to print: json, text or proto (default: json)."`
}

func (*resourceCommand) Help() string {
	return `Memory becomes whole MiB and vcores a whole number, rounded up as for a request. With --json, text and proto come as the JSON that an event takes.

Example:

  heddle resource memory=4Gi,vcores=2,yarn.io/gpu=1
  heddle resource '{"memory": "4Gi", "vcores": 2}' --to proto
  heddle resource '<memory:4096, vCores:2>' --to json`
}

func (cmd *resourceCommand) Run(s *session.Session) error {
	parsed, err := resources.Parse(cmd.Value)
	if err != nil {
		return err
	}
	whole, err := parsed.Whole(resources.RoundUp)
	if err != nil {
		return err
	}
	var text string
	var value any
	switch cmd.To {
	case "json":
		return s.PrintJSONLine(whole)
	case "text":
		text = whole.String()
		value = text
	case "proto":
		proto, err := whole.Proto()
		if err != nil {
			return err
		}
		text = base64.StdEncoding.EncodeToString(proto)
		value = map[string]string{"proto": text}
	}
	if s.JSON {
		return s.PrintJSONLine(value)
	}
	s.Printf("%s\n", text)
	return nil
}
