package web

import (
	"net/http"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// reply is an encoded answer.
type reply struct {
	status int
	body   []byte
}

func encode(status int, value any) reply {
	// A refusal may quote bytes that are not UTF-8, and must not take the whole page down.
	body, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true), jsontext.EscapeForHTML(true))
	if err != nil {
		return failure(http.StatusInternalServerError, err.Error())
	}
	return reply{status, body}
}

func failure(status int, message string) reply {
	return encode(status, map[string]string{"error": message})
}

func (r reply) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	_, _ = w.Write(r.body) // a viewer that has left needs no answer
}
