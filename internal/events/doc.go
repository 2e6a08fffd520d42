// Package events is Heddle's wire contract: the event types, their subjects, reason codes and limits,
// and the CloudEvents codec between them and NATS messages.
//
// It decides whether an event is well formed, from the message alone. Whether the event makes sense in
// the federation's present state is the router's business, and moving messages is the journal's.
package events
