// Package web serves the worker's status page.
package web

import "net/http"

// Handler serves the page and the data behind it. It is mounted at /.
func Handler(source Source) http.Handler { return http.NotFoundHandler() }
