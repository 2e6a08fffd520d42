package schemagen

import (
	"slices"
	"strings"

	"github.com/heddle-io/heddle/internal/events"
)

// The schemas of the one query that a subcluster needs.
const (
	desiredQuery = "desired.query"
	desiredReply = "desired.reply"
)

var summaries = map[string]string{
	"node.heartbeat":     "Nodes say what they have, and what is free.",
	"app.submitted":      "Asks for a home for an application, and for its first containers.",
	"containers.asked":   "Sets how many containers an application wants, and names running ones to stop.",
	"app.cancelled":      "Withdraws an application, whether it waits or runs.",
	"containers.granted": "A subcluster has started containers.",
	"containers.ended":   "Containers no longer run.",
	"app.refused":        "A subcluster will not run an attempt, so it is routed again.",
	"app.finished":       "An application has ended.",
	"subcluster.marked":  "An operator blacklists, drains, removes or restores a subcluster.",
	"config.applied":     "Replaces the config.",
	"config.part":        "A piece of a config that is too large for one message.",
	"view.changed":       "Internal: what heartbeats have said about one subcluster.",
	"tick":               "Internal: advances service time.",
	"continue":           "Internal: gives the router a step for work that is left over.",

	"app.placed":           "An application has a home.",
	"app.held":             "An application waits.",
	"app.rejected":         "An application will never be placed.",
	"app.closed":           "An application is over.",
	"containers.matched":   "Granted containers, with the ask that they meet.",
	"containers.lost":      "Containers were lost, and will be replaced.",
	"containers.held":      "Part of an ask waits.",
	"containers.rejected":  "Part of an ask will never be requested. The application lives on.",
	"containers.requested": "How many containers a subcluster should have started in all, for each ask of an attempt.",
	"containers.released":  "A subcluster should stop containers, or a whole attempt.",
	"subcluster.changed":   "A subcluster has a new state.",
	"config.changed":       "A new config is in force.",
	"input.refused":        "An input changed nothing, and this is why.",

	desiredQuery: "Asks for a page of a subcluster's current demand. An empty body asks for the first.",
	desiredReply: "What a subcluster should be running, oldest application first.",
}

const repeatsSubject = "Optional. It must equal the last token of the subject."

// rule adds to the schema of a field.
type rule func(*schema)

// rulesFor returns the rules for any field of this name, then those for this one. A path starts with a
// dot, as in ".asks[].count", and is empty for the data itself.
func rulesFor(event, path string) []rule {
	name := path[strings.LastIndexByte(path, '.')+1:]
	return slices.Concat(rulesByName[name], rulesByPath[event+strings.Replace(path, ".", " ", 1)])
}

var rulesByName = map[string][]rule{
	"tenant":       {identity},
	"subcluster":   {identity},
	"operator":     {identity},
	"app":          {name, says("Names the application within its tenant.")},
	"queue":        {optionalName},
	"label":        {optionalName, says("The node partition.")},
	"rack":         {optionalName},
	"name":         {optionalName, says(`A node, a rack, or "*" for anywhere.`)},
	"node":         {nonEmpty},
	"container":    {name},
	"attempt":      {atLeast(1), says("Starts at 1, and rises each time the application is placed again.")},
	"count":        {atLeast(0)},
	"relax":        {says("Whether another place will do. In an input it defaults to true.")},
	"payload":      {says("What the subcluster needs to launch the containers. It is passed on untouched.")},
	"app_priority": {says("The priority of the submission.")},
}

var rulesByPath = map[string][]rule{
	"node.heartbeat node":      {name},
	"node.heartbeat available": {says("What is free now. Without it, Heddle counts what it has placed against the capacity.")},
	"node.heartbeat state":     {oneOf(events.NodeRunning, events.NodeUnhealthy, events.NodeDraining, events.NodeGone)},

	"app.submitted tenant":           {says(repeatsSubject)},
	"app.submitted queue":            {says(`Selects the policy. It defaults to "default".`)},
	"app.submitted priority":         {says("Among the waiting applications of a queue, the highest goes first.")},
	"app.submitted count":            {atLeast(1), says("How many containers to start with, all on one subcluster. It defaults to 1.")},
	"app.submitted blacklist":        {entries(0, events.MaxSubclusters), says("Subclusters to avoid.")},
	"app.submitted blacklist[]":      {identity},
	"app.submitted requests":         {entries(0, events.MaxLocalityNames), says("YARN's list of a node, its rack and \"*\". It excludes locality.")},
	"app.submitted locality":         {says("The nodes or racks to prefer. It excludes requests.")},
	"app.submitted locality.nodes":   {entries(0, events.MaxLocalityNames)},
	"app.submitted locality.nodes[]": {name},
	"app.submitted locality.racks":   {entries(0, events.MaxLocalityNames)},
	"app.submitted locality.racks[]": {name},

	"containers.asked tenant":          {says(repeatsSubject)},
	"containers.asked asks":            {entries(0, events.MaxAsks)},
	"containers.asked asks[]":          {neverBoth("resource", "process")},
	"containers.asked asks[].id":       {atLeast(1), says("The entries that share an id are one demand.")},
	"containers.asked asks[].count":    {says("How many containers the id should get in all.")},
	"containers.asked asks[].priority": {atLeast(0), says("0 or absent leaves the choice to Heddle.")},
	"containers.asked release":         {entries(0, events.MaxEventContainers), says("Running containers to stop.")},
	"containers.asked release[]":       {name},
	"app.cancelled tenant":             {says(repeatsSubject)},

	"containers.granted subcluster":        {says(repeatsSubject)},
	"containers.granted priority":          {atLeast(0), says("From the request.")},
	"containers.granted id":                {atLeast(0), says("From the request. Without it, the priority finds the ask.")},
	"containers.granted containers":        {entries(1, events.MaxEventContainers)},
	"containers.granted containers[].node": {name},
	"containers.ended subcluster":          {says(repeatsSubject)},
	"containers.ended containers":          {entries(1, events.MaxEventContainers)},
	"containers.ended containers[]":        {name},
	"containers.ended lost":                {says("The containers did not run to their end, so they are to be replaced.")},
	"app.refused subcluster":               {says(repeatsSubject)},
	"app.finished subcluster":              {says(repeatsSubject)},

	"subcluster.marked state": {
		oneOf(events.SubclusterActive, events.SubclusterBlacklisted, events.SubclusterDraining, events.SubclusterRemoved),
	},
	"subcluster.marked until":       {says("When the mark lapses.")},
	"config.applied config":         {func(s *schema) { s.Title, s.Type = "", "object" }, says("See config.schema.json.")},
	"config.applied expect_version": {atLeast(0), says("Apply it only if this version is in force.")},
	"config.applied parts":          {atLeast(0), says("How many config.part events stand directly before this one and hold the config.")},
	"config.part index":             {atLeast(0)},
	"config.part text":              {nonEmpty},
	"tick elapsed_ms":               {atLeast(0)},

	"app.placed policy":                 {says("The route that chose.")},
	"app.placed fallback":               {says("Why the application's locality was given up.")},
	"containers.requested asks[].id":    {says("0 is the submission's own containers.")},
	"containers.requested asks[].count": {says(`A running total, so a redelivery is harmless. The "*" entry has the id's total.`)},
	"containers.released containers":    {says("Absent: stop the whole attempt.")},
	"input.refused sequence":            {says("The input's sequence in the log.")},
	"subcluster.changed state": {oneOf(events.SubclusterActive, events.SubclusterInactive, events.SubclusterBlacklisted,
		events.SubclusterDraining, events.SubclusterDrained, events.SubclusterRemoved)},

	desiredQuery + " after":    {says("The last page's next.")},
	desiredQuery + " after_id": {says("The last page's next_id.")},
	desiredReply + " log_seq":  {says("The last input that this page takes into account.")},
	desiredReply + " next":     {says("Absent on the last page.")},
}

func identity(s *schema)     { s.Pattern = identityPattern }
func nonEmpty(s *schema)     { s.MinLength = new(1) }
func optionalName(s *schema) { s.MaxLength = new(events.MaxNameBytes) }
func name(s *schema)         { nonEmpty(s); optionalName(s) }

func says(description string) rule { return func(s *schema) { s.Description = description } }

func atLeast(n float64) rule { return func(s *schema) { s.Minimum = &n } }

func entries(fewest, most int) rule {
	return func(s *schema) {
		if s.MaxItems = &most; fewest > 0 {
			s.MinItems = &fewest
		}
	}
}

func neverBoth(a, b string) rule {
	return func(s *schema) { s.Not = &schema{Required: []string{a, b}} }
}

func oneOf[Word ~string](words ...Word) rule {
	return func(s *schema) {
		for _, word := range words {
			s.Enum = append(s.Enum, string(word))
		}
	}
}
