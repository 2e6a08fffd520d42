package rm

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/heddle-io/heddle/internal/textfile"
)

const (
	tokenHeader   = "X-Hadoop-Delegation-Token"
	maxTokenBytes = 64 << 10
)

// checkToken refuses at the start what would fail, or expose the token, on each request.
func (o Options) checkToken(servers []*url.URL) error {
	if o.TokenFile == "" {
		return nil
	}
	for _, server := range servers {
		local := server.Hostname() == "localhost" || net.ParseIP(server.Hostname()).IsLoopback()
		if server.Scheme != "https" && !local && !o.TokenOverHTTP {
			return fmt.Errorf("%s would get the token unencrypted: use https, or accept that with --rm-token-over-http", server)
		}
	}
	_, err := o.readToken()
	return err
}

// logIn puts the token on a request, or else the user's name. It returns the token, so that an error
// that echoes it can be cleaned.
func (o Options) logIn(request *http.Request) (string, error) {
	if o.TokenFile != "" {
		token, err := o.readToken()
		request.Header.Set(tokenHeader, token)
		return token, err
	}
	if o.User != "" {
		query := request.URL.Query()
		query.Set("user.name", o.User)
		request.URL.RawQuery = query.Encode()
	}
	return "", nil
}

func (o Options) readToken() (string, error) {
	content, err := textfile.ReadFile(o.TokenFile, maxTokenBytes)
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	token := strings.TrimSpace(string(content))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' }) {
		return "", errors.New(o.TokenFile + ` must hold only the token, as plain ASCII: the "token" field of the reply to POST /ws/v1/cluster/delegation-token`)
	}
	return token, nil
}
