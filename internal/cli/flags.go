package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/events"
)

// appFlags names an application, as an argument or with flags.
type appFlags struct {
	Argument string `arg:"" optional:"" name:"app" help:"The application, as APP or TENANT/APP."`
	App      string `aliases:"name" placeholder:"NAME" help:"The application, taken literally even if it has a slash."`
	Tenant   string `short:"t" env:"HEDDLE_TENANT" placeholder:"NAME" help:"Its tenant (default: the NATS user, else \"default\")."`
}

// names returns what the command line says, either of which may be empty.
func (f *appFlags) names() (tenant, app string, err error) {
	tenant, app = f.Tenant, cmp.Or(f.Argument, f.App)
	if f.Argument != "" && f.App != "" {
		return "", "", errors.New("name the application once: as an argument or with --app")
	}
	if before, after, found := strings.Cut(f.Argument, "/"); found {
		if tenant != "" && tenant != before && tenant != os.Getenv("HEDDLE_TENANT") { // The variable is only a default.
			return "", "", fmt.Errorf("%q names tenant %q, but --tenant says %q; for a name with a slash in it, use --app", f.Argument, before, tenant)
		}
		tenant, app = before, after
	}
	if tenant != "" {
		err = events.CheckIdentity("tenant", tenant)
	}
	return tenant, app, err
}

// operatorFlag names who answers for a mark or a config.
type operatorFlag struct {
	Operator string `env:"HEDDLE_OPERATOR" placeholder:"NAME" help:"Who does this, for the record (default: the NATS user, else your login name)."`
}

func (f operatorFlag) name(c *client.Client) (string, error) {
	if f.Operator != "" {
		return f.Operator, events.CheckIdentity("operator", f.Operator)
	}
	login := events.DefaultOperator
	if current, err := user.Current(); err == nil && events.ValidIdentity(current.Username) {
		login = current.Username
	}
	return c.Identity(login), nil
}

// parsePayload reads the value of --payload.
func parsePayload(text string) (jsontext.Value, error) {
	if text == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(text), new(jsontext.Value)); err != nil {
		return nil, fmt.Errorf(`--payload must be JSON, such as '{"command": ["sleep", "60"]}': %s`, strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	return jsontext.Value(text), nil
}

// fileFlags names one file, as an argument or with --file.
type fileFlags struct {
	Argument string `arg:"" optional:"" name:"file" help:"The file; - is standard input."`
	File     string `short:"f" aliases:"config" hidden:""`
}

func (f *fileFlags) path() (string, error) {
	if (f.Argument == "") == (f.File == "") {
		return "", errors.New("name one file, or - for standard input")
	}
	return f.Argument + f.File, nil
}
