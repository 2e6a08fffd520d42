package api

import "github.com/heddle-io/heddle/internal/events"

// QueryError is the reply to a query that could not be answered.
type QueryError = events.QueryError

// AppsQuery selects applications; an empty field matches all.
type AppsQuery = events.AppsQuery

// AppsPage lists applications, oldest first.
type AppsPage = events.AppsPage

// AppStatus is one application.
type AppStatus = events.AppStatus

// SetStatus counts the applications of a set.
type SetStatus = events.SetStatus

// TenantStatus is one tenant's own queues and sets, and the entries above those queues.
type TenantStatus = events.TenantStatus

// QueueStatus is one queue that has work.
type QueueStatus = events.QueueStatus

// EntryStatus is one entry of the config's `queues`, with all that is below it.
type EntryStatus = events.EntryStatus

// LogsQuery asks for a piece of a container's output.
type LogsQuery = events.LogsQuery

// LogsReply answers the logs query.
type LogsReply = events.LogsReply

// DesiredQuery asks for a page of a subcluster's current demand.
type DesiredQuery = events.DesiredQuery

// DesiredPage is what a subcluster should be running, oldest application first.
type DesiredPage = events.DesiredPage

// Restored says when Heddle was restored from a backup.
type Restored = events.Restored

// DesiredApp is an attempt's running totals on a subcluster, and how far they have been met.
type DesiredApp = events.DesiredApp

// DemandProgress counts the grants that the router has seen for one ID.
type DemandProgress = events.DemandProgress

// StatusReply answers the status query.
type StatusReply = events.StatusReply

// Status is the router's view of the federation.
type Status = events.Status

// SubclusterStatus is one subcluster, over all its labels.
type SubclusterStatus = events.SubclusterStatus

// WorkerStatus is what a worker says of itself.
type WorkerStatus = events.WorkerStatus

// ConfigReply answers the config query.
type ConfigReply = events.ConfigReply

// ConfigVersion is one entry of the config's history.
type ConfigVersion = events.ConfigVersion
