package rm

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
)

// maxMessageRunes keeps a stack trace or an error page from filling the log.
const maxMessageRunes = 300

// StatusError is an answer with a status of 400 or more.
type StatusError struct {
	Status int
	// Exception is the Java class that the ResourceManager names. It is empty when the answer came from
	// something else, such as a proxy or an authentication filter.
	Exception string
	Message   string
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%d %s", e.Status, http.StatusText(e.Status))
	if e.Message != "" {
		text += ": " + e.Message
	}
	if e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden {
		text += " (check --rm-user or --rm-token-file)"
	}
	return text
}

// IsRejected reports whether the ResourceManager itself found the request invalid.
func IsRejected(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Status == http.StatusBadRequest && status.Exception != ""
}

// IsNotFound reports whether the ResourceManager itself said that it has no such application. Other
// answers of 404 prove nothing: a proxy gives them, and so does Hadoop for any IOException.
func IsNotFound(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Status == http.StatusNotFound && status.Exception == "NotFoundException"
}

func readStatusError(response *http.Response, token string) *StatusError {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // the status alone is an answer
	var remote struct {
		RemoteException struct {
			Exception string `json:"exception"`
			Message   string `json:"message"`
		}
	}
	message := string(body)
	if json.Unmarshal(body, &remote) == nil && remote.RemoteException.Exception != "" {
		message = remote.RemoteException.Message
	}
	if token != "" {
		message = strings.ReplaceAll(message, token, "[token]")
	}
	return &StatusError{Status: response.StatusCode, Exception: remote.RemoteException.Exception, Message: oneLine(message)}
}

// oneLine is the start of a message, on one line.
func oneLine(message string) string {
	return fmt.Sprintf("%.*s", maxMessageRunes, strings.Join(strings.Fields(strings.ToValidUTF8(message, "?")), " "))
}
