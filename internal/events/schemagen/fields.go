package schemagen

import (
	"slices"
	"strings"

	"github.com/heddle-io/heddle/internal/events"
)

var summaries = map[string]string{
	"node.heartbeat":     "Nodes say what they have, and what is free.",
	"app.submitted":      "Asks for a home for an application, and for its first containers.",
	"containers.asked":   "Sets how many containers an application wants, and names running ones to stop.",
	"app.cancelled":      "Withdraws an application or a set, whether it waits or runs.",
	"app.updated":        "Changes the priority of an application or a set, or pauses or resumes it.",
	"containers.granted": "A subcluster has started containers.",
	"containers.ended":   "Containers no longer run.",
	"app.refused":        "A subcluster will not run an attempt, so it is routed again.",
	"app.finished":       "An application has ended.",
	"app.recalled":       "A subcluster has had this attempt since the backup from which Heddle was restored.",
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
	"app.preempted":        "Work is stopped to make room, and will wait again.",
	"app.changed":          "An update has been applied.",
	"containers.matched":   "Granted containers, with the ask that they meet.",
	"containers.lost":      "Containers were lost, and will be replaced.",
	"containers.held":      "Part of an ask waits.",
	"containers.rejected":  "Part of an ask will never be requested. The application lives on.",
	"containers.requested": "How many containers a subcluster should have started in all, for each ask of an attempt.",
	"containers.released":  "A subcluster should stop containers, or a whole attempt.",
	"subcluster.changed":   "A subcluster has a new state.",
	"config.changed":       "A new config is in force.",
	"input.refused":        "An input changed nothing, and this is why.",

	"desired.query": "Asks for a page of a subcluster's current demand. An empty body asks for the first.",
	"desired.reply": "What a subcluster should be running, oldest application first.",
	"apps.query":    "Selects applications. An empty body asks for the first page of those that wait or run.",
	"apps.reply":    "A page of applications, oldest first.",
	"queues.query":  "Asks about a tenant's queues. The body may be empty.",
	"queues.reply":  "A tenant's queues and sets, and the entries of the config above those queues.",
	"status.query":  "Asks about the whole federation. The body may be empty.",
	"status.reply":  "Subclusters, queues, sets, workers and bad heartbeats.",
	"logs.query":    "Asks for a piece of a container's output.",
	"logs.reply":    "A piece of a container's standard output and standard error.",
}

const (
	repeatsSubject = "Optional. It must equal the last token of the subject."
	namesTenant    = "An operator must give it. From a tenant it is optional, and must equal the last token of the subject."
)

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
	"set":          {optionalName, says("Names applications of one tenant that are watched and changed together.")},
	"max_runtime":  {says(`How long each attempt may run, such as "90m".`)},
	"plan":         {says("Where the containers that this request adds should go, by node. A hint, which may be partial.")},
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
	"node.heartbeat":           {func(s *schema) { s.Required = []string{"node"} }},
	"node.heartbeat others":    {says("What is in use besides Heddle's live containers. It needs feedback, and excludes available.")},
	"node.heartbeat node":      {name},
	"node.heartbeat available": {says("What is free now. Without it, Heddle counts what it has placed against the capacity.")},
	"node.heartbeat state":     {oneOf(events.NodeRunning, events.NodeStandby, events.NodeUnhealthy, events.NodeDraining, events.NodeGone)},

	"app.submitted tenant":           {says(repeatsSubject)},
	"app.submitted queue":            {says(`Selects the policy. It defaults to "default".`)},
	"app.submitted priority":         {says("Among the waiting applications of a queue, the highest goes first.")},
	"app.submitted count":            {atLeast(1), says("How many containers to start with, all on one subcluster. It defaults to 1.")},
	"app.submitted label":            {says(`The node partition, or several in order of preference. "*" is any node.`)},
	"app.submitted retries":          {atLeast(0), atMost(events.MaxRetries), says("How often a failed attempt is tried again.")},
	"app.submitted rerun":            {atLeast(0), says("Runs a closed application again. It names the closed attempt that it follows, or 0.")},
	"app.submitted within":           {oneOf(events.WithinRack), says("Keeps all its containers in one rack.")},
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

	"app.cancelled":        {exactlyOne("app", "set")},
	"app.cancelled tenant": {says(namesTenant)},
	"app.updated":          {exactlyOne("app", "set"), atLeastOne("priority", "paused")},
	"app.updated tenant":   {says(namesTenant)},
	"app.updated paused":   {says("While it is true, nothing more of the application is placed.")},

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
	"app.refused id":                       {atLeast(0), says("From the request. Above 0, only that ask is refused.")},
	"app.finished outcome":                 {oneOf(events.OutcomeSucceeded, events.OutcomeFailed), says("By default it follows from exit_code, or is unknown.")},
	"app.recalled outcome":                 {oneOf(events.OutcomeSucceeded, events.OutcomeFailed, events.OutcomeTimedOut, events.OutcomeCancelled, events.OutcomeUnknown)},
	"app.recalled subcluster":              {says(repeatsSubject)},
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
	"app.placed draw":                   {func(s *schema) { *s = schema{Type: "string", Pattern: "^[0-9]+$"} }, says("The random number, where chance chose.")},
	"app.closed outcome":                {oneOf(events.OutcomeSucceeded, events.OutcomeFailed, events.OutcomeTimedOut, events.OutcomeCancelled, events.OutcomeUnknown)},
	"app.preempted by_queue":            {says("The queue of the work that needs the room.")},
	"app.preempted containers":          {says("Absent: the whole attempt is stopped.")},
	"app.changed apps":                  {says("How many applications it applies to.")},
	"app.placed fallback":               {says("Why the application's locality was given up.")},
	"containers.requested asks[].id":    {says("0 is the submission's own containers.")},
	"containers.requested asks[].count": {says(`A running total, so a redelivery is harmless. The "*" entry has the id's total.`)},
	"containers.released containers":    {says("Absent: stop the whole attempt.")},
	"input.refused sequence":            {says("The input's sequence in the log.")},
	"subcluster.changed state": {oneOf(events.SubclusterActive, events.SubclusterInactive, events.SubclusterStalled, events.SubclusterBlacklisted,
		events.SubclusterDraining, events.SubclusterDrained, events.SubclusterRemoved)},

	"desired.query after":     {says("The last page's next.")},
	"desired.query after_id":  {says("The last page's next_id.")},
	"desired.reply log_seq":   {says("The last input that this page takes into account.")},
	"desired.reply next":      {says("Absent on the last page.")},
	"apps.query name":         {says("A pattern of names, with * and ?.")},
	"apps.query all":          {says("Closed and rejected applications too.")},
	"apps.query waiting":      {says("Only those of which anything is held, asks too.")},
	"apps.query count":        {func(s *schema) { s.Minimum = nil }, says("Fill in the reply's total.")},
	"apps.query while":        {says("With app: wait up to two seconds for it to leave this state.")},
	"apps.query after":        {says("A page's next.")},
	"apps.query before":       {says("A page's previous.")},
	"apps.reply set":          {func(s *schema) { s.MaxLength = nil }},
	"apps.reply apps[].place": {says("In its tenant's line in that queue, from 1.")},
	"logs.query attempt":      {atLeast(0), says("The latest, by default.")},
	"logs.query container":    {says("The first, by default.")},
	"logs.query offset":       {atLeast(0), says("The last reply's next.")},
	"logs.reply done":         {says("The container has ended, and all is read.")},
}

func identity(s *schema)     { s.Pattern = identityPattern }
func nonEmpty(s *schema)     { s.MinLength = new(1) }
func optionalName(s *schema) { s.MaxLength = new(events.MaxNameBytes) }
func name(s *schema)         { nonEmpty(s); optionalName(s) }

func says(description string) rule { return func(s *schema) { s.Description = description } }

func atLeast(n float64) rule { return func(s *schema) { s.Minimum = &n } }

func atMost(n float64) rule { return func(s *schema) { s.Maximum = &n } }

func entries(fewest, most int) rule {
	return func(s *schema) {
		if s.MaxItems = &most; fewest > 0 {
			s.MinItems = &fewest
		}
	}
}

func neverBoth(a, b string) rule {
	return func(s *schema) { s.Not = given(a, b) }
}

func exactlyOne(a, b string) rule {
	return func(s *schema) { s.OneOf = []*schema{given(a), given(b)} }
}

func atLeastOne(a, b string) rule {
	return func(s *schema) { s.AnyOf = []*schema{given(a), given(b)} }
}

func oneOf[Word ~string](words ...Word) rule {
	return func(s *schema) {
		for _, word := range words {
			s.Enum = append(s.Enum, string(word))
		}
	}
}
