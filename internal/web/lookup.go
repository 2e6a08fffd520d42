package web

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/heddle-io/heddle/internal/audit"
	"github.com/heddle-io/heddle/internal/events"
)

const (
	maxLookUps    = 4 // at once; an explanation reads the streams
	lookUpTimeout = 20 * time.Second
	appsPerPage   = 200
)

// lookUps answers what a viewer asks for.
type lookUps struct {
	source  Source
	running chan struct{}
}

func newLookUps(source Source) *lookUps {
	return &lookUps{source: source, running: make(chan struct{}, maxLookUps)}
}

func (l *lookUps) apps(w http.ResponseWriter, r *http.Request) {
	asked := r.URL.Query()
	after, _ := strconv.ParseUint(asked.Get("after"), 10, 64) // without it, the first page
	query := events.AppsQuery{
		Queue: asked.Get("queue"), Subcluster: asked.Get("subcluster"), State: events.AppState(asked.Get("state")),
		After: after, Limit: appsPerPage,
	}
	l.answer(r.Context(), func(ctx context.Context) (any, error) { return l.source.Apps(ctx, query) }).write(w)
}

func (l *lookUps) explain(w http.ResponseWriter, r *http.Request) {
	tenant, app := r.URL.Query().Get("tenant"), r.URL.Query().Get("app")
	if app == "" || len(app) > events.MaxNameBytes || tenant != "" && !events.ValidIdentity(tenant) {
		failure(http.StatusNotFound, "no application can have that name").write(w)
		return
	}
	l.answer(r.Context(), func(ctx context.Context) (any, error) { return l.source.Explain(ctx, tenant, app) }).write(w)
}

func (l *lookUps) answer(ctx context.Context, find func(context.Context) (any, error)) reply {
	select {
	case l.running <- struct{}{}:
		defer func() { <-l.running }()
	default:
		return failure(http.StatusTooManyRequests, "the worker is busy with other look-ups: try again in a moment")
	}
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	found, err := find(ctx)
	switch {
	case errors.Is(err, audit.ErrUnknownApp):
		return failure(http.StatusNotFound, err.Error())
	case err != nil:
		return failure(http.StatusServiceUnavailable, err.Error())
	}
	return encode(http.StatusOK, found)
}
