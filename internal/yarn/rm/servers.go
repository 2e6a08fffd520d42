package rm

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// parseServers reads the configured addresses. Its errors do not quote one, as it may hold a password.
func parseServers(addresses []string) ([]*url.URL, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no ResourceManager: give its web address with --rm, such as http://HOST:8088")
	}
	servers := make([]*url.URL, len(addresses))
	for i, address := range addresses {
		server, err := url.Parse(strings.TrimSpace(address))
		if err != nil || !isWebAddress(server) {
			return nil, fmt.Errorf("--rm number %d is not a web address: write http://HOST:8088 or https://HOST:8090", i+1)
		}
		if server.User != nil || server.RawQuery != "" {
			return nil, fmt.Errorf("--rm number %d has a user or a query in it: log in with --rm-user or --rm-token-file", i+1)
		}
		// People paste the address of the web page, or of the API.
		path := strings.TrimSuffix(server.Path, "/")
		path = strings.TrimSuffix(strings.TrimSuffix(path, "/cluster"), "/ws/v1")
		servers[i] = &url.URL{Scheme: server.Scheme, Host: server.Host, Path: path}
	}
	return servers, nil
}

func isWebAddress(address *url.URL) bool {
	return (address.Scheme == "http" || address.Scheme == "https") && address.Hostname() != ""
}

// redirect is the server that a standby points to. A standby repeats the path and the query, so only
// the scheme, host and port of its answer matter.
func (c *Client) redirect(from *url.URL, response *http.Response) (*url.URL, error) {
	location, err := response.Location()
	if err != nil || !isWebAddress(location) {
		return nil, errors.New("this ResourceManager is a standby and knows of no active one")
	}
	for _, server := range c.servers {
		if origin(server) == origin(location) {
			return server, nil
		}
	}
	to := &url.URL{Scheme: location.Scheme, Host: location.Host}
	switch {
	case c.options.TokenFile != "":
		return nil, fmt.Errorf("redirected to %s, which may not see the token: if it is a ResourceManager of yours, add --rm %s", to, to)
	case from.Scheme == "https" && to.Scheme != "https":
		return nil, fmt.Errorf("redirected from TLS to %s: to allow that, add --rm %s", to, to)
	case !strings.HasPrefix(location.Path, "/"+apiRoot+"/"):
		return nil, fmt.Errorf("redirected to a page of %s that is not a ResourceManager's API, perhaps to log in", to)
	}
	return to, nil
}

// origin spells scheme, host and port in one way.
func origin(address *url.URL) string {
	port := address.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[address.Scheme]
	}
	return address.Scheme + " " + strings.ToLower(address.Hostname()) + " " + port
}
