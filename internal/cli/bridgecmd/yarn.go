package bridgecmd

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/yarn"
	"github.com/heddle-io/heddle/internal/cli/session"
)

type yarnCommand struct {
	Identity
	URLs          []string      `name:"rm" required:"" placeholder:"URL" help:"The ResourceManager's web address. Repeat it for each standby."`
	User          string        `name:"rm-user" env:"HADOOP_USER_NAME" placeholder:"NAME" help:"The user that applications run as, under simple authentication."`
	TokenFile     string        `name:"rm-token-file" placeholder:"FILE" help:"A file with a delegation token, read for each request. It wins over --rm-user."`
	TokenOverHTTP bool          `name:"rm-token-over-http" help:"Let the token travel to another machine without TLS."`
	CA            string        `name:"rm-ca" placeholder:"FILE" help:"CA certificates in PEM that vouch for the ResourceManager (default: the system's)."`
	Cert          string        `name:"rm-cert" and:"rm-cert" placeholder:"FILE" help:"TLS client certificate for the ResourceManager."`
	Key           string        `name:"rm-key" and:"rm-cert" placeholder:"FILE" help:"Key of that certificate."`
	RMTimeout     time.Duration `name:"rm-timeout" default:"15s" help:"How long to wait for one answer of the ResourceManager."`
	Poll          time.Duration `default:"2s" help:"Time between looks at the nodes and the applications. Keep it well under node_timeout."`
	CountVCores   bool          `name:"count-vcores" help:"Take vcores as a limit, for a scheduler with the DominantResourceCalculator. The stock one counts only memory."`
	StartDeadline time.Duration `placeholder:"DURATION" help:"Kill an application whose master has not started after this long, and try it elsewhere (default: never)."`
}

func (*yarnCommand) Help() string {
	return `Sends the ResourceManager's nodes as heartbeats, submits each application placed on the subcluster once, reports its grant and its end, and kills it when it is released. An application's payload is its YARN submission: JSON with an "am-container-spec". The bridge runs until it is interrupted; applications keep running without it.

Example:

  heddle bridge yarn --subcluster east --rm http://127.0.0.1:8088 --rm-user etl
  heddle bridge yarn --subcluster east --rm https://rm1.example.com:8090 --rm https://rm2.example.com:8090 --rm-token-file east.token`
}

func (c *yarnCommand) Run(s *session.Session) error {
	if c.Poll <= 0 {
		return errors.New("--poll must be more than zero")
	}
	tlsConfig, err := c.tlsConfig()
	if err != nil {
		return err
	}
	backend, err := yarn.New(yarn.Options{CountVCores: c.CountVCores, ResourceManager: yarn.ResourceManager{
		URLs: c.URLs, User: c.User, TokenFile: c.TokenFile, TokenOverHTTP: c.TokenOverHTTP, TLS: tlsConfig, Timeout: c.RMTimeout,
	}})
	if err != nil {
		return err
	}
	heddle, err := s.Connect()
	if err != nil {
		return err
	}
	const never = 50 * 365 * 24 * time.Hour
	return c.run(s, heddle, backend, bridge.Options{Poll: c.Poll, StartDeadline: cmp.Or(c.StartDeadline, never)})
}

func (c *yarnCommand) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CA != "" {
		pem, err := os.ReadFile(c.CA)
		if err != nil {
			return nil, fmt.Errorf("--rm-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--rm-ca: %s holds no PEM certificate; export one from a Java truststore with keytool -exportcert -rfc", c.CA)
		}
	}
	if c.Cert != "" {
		pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
		if err != nil {
			return nil, fmt.Errorf("--rm-cert and --rm-key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
