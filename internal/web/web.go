// Package web serves the worker's status page: a few embedded files, and the read-only JSON that they poll.
//
// The page costs the worker nothing while nobody looks at it, and the same however many do. All that it
// shows comes through a [Source]. Authentication is left to whoever mounts the handler.
package web

import (
	"embed"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

//go:embed assets
var embedded embed.FS

// contentPolicy lets the page load only its own files. Trusted types make the browser refuse any attempt
// to turn a string into markup, so a user's text cannot become anything else even by a later mistake.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Handler serves the page and the data behind it. It is mounted at /.
func Handler(source Source) http.Handler {
	assets, _ := fs.Sub(embedded, "assets") // the name is valid
	lookUps := newLookUps(source)
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(assets))
	mux.Handle("GET /api/overview", &overviewCache{source: source})
	mux.HandleFunc("GET /api/apps", lookUps.apps)
	mux.HandleFunc("GET /api/explain", lookUps.explain)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		if isRebound(r) {
			http.Error(w, "on a loopback address the page answers only to localhost or an IP address; "+
				"have a proxy send Host: localhost", http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// isRebound reports whether a request reached a loopback address under somebody's domain name. Loopback
// needs no token, so any web site could otherwise point its name there and read the page's data through its
// visitor's browser.
func isRebound(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !ok || !local.IP.IsLoopback() {
		return false
	}
	host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), "."))
	_, err := netip.ParseAddr(host)
	return err != nil && host != "localhost" && !strings.HasSuffix(host, ".localhost")
}
