package config

import (
	"time"

	"github.com/heddle-io/heddle/internal/resolver"
	"github.com/heddle-io/heddle/internal/resources"
)

// Config is a checked document with every default filled in. Nothing changes it once it is made.
type Config struct {
	Machines          []resolver.Machine
	Units             map[string]resources.Unit // every declared custom type
	ExternalResources map[string]string
	// MinContainer and MaxContainer include each declared type's own minimum and maximum. A type that
	// MaxContainer leaves out is limited only by the largest node.
	MinContainer resources.Resource
	MaxContainer resources.Resource

	Discovery          time.Duration
	SubclusterTimeout  time.Duration
	NodeTimeout        time.Duration
	ReservationTimeout time.Duration
	History            time.Duration

	// Policies holds each entry of `queues` by its key, and always has "*".
	Policies map[string]*Policy
}

// Policy is one entry of `queues`, completed from "*" and the defaults.
type Policy struct {
	Entry         string
	Route         Route
	Weights       Weights
	Split         Split
	SplitWeights  Weights
	HeadroomAlpha int64 // in parts of AlphaOne
	Fit           bool
	Hold          time.Duration
	LocalityWait  time.Duration
	OvertakeLimit time.Duration
	Failover      time.Duration // negative means never
	Tenants       []string      // nil means any

	// Share, in parts of ShareOne, is 0 when the entry sets none. Each of its queues then stands alone,
	// with a share of one.
	Share int64
	// Quota limits only the types that it names.
	Quota resources.Resource
}

// The fixed-point scales of HeadroomAlpha and Share.
const (
	AlphaOne = 1_000_000
	ShareOne = 1_000
)

// Weights holds the positive weights of a table as whole numbers in the written proportions, none
// above MaxWeight. Nil means that all subclusters weigh the same.
type Weights map[string]uint64

// MaxWeight bounds a scaled weight.
const MaxWeight = 1 << 32

// Route is a rule that picks an application's home.
type Route string

// The routes.
const (
	RouteLocality       Route = "locality"
	RouteWeightedRandom Route = "weighted-random"
	RouteUniformRandom  Route = "uniform-random"
	RoutePriority       Route = "priority"
	RouteLoad           Route = "load"
	RoutePack           Route = "pack"
	RouteHash           Route = "hash"
	RouteSticky         Route = "sticky"
	RouteReject         Route = "reject"
)

// Split is a rule that deals an application's asks out to subclusters.
type Split string

// The splits.
const (
	SplitMulticast Split = "multicast"
	SplitBroadcast Split = "broadcast"
	SplitHome      Split = "home"
	SplitReject    Split = "reject"
)
