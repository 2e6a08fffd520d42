package events_test

import (
	"time"

	"github.com/heddle-io/heddle/internal/events"
)

const ns = events.DefaultNamespace

var logged = time.Date(2030, 1, 2, 15, 4, 5, 678901234, time.UTC)
