package events

import (
	"crypto/sha256"
	"encoding/binary"
)

// AppKey identifies an application.
func AppKey(tenant, app string) Key { return keyOf(tenant, app) }

// keyOf digests its parts with their lengths, so that no text can move from one part to the next.
func keyOf(parts ...string) Key {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = appendField(text, part)
	}
	sum := sha256.Sum256(text)
	return Key(sum[:len(Key{})])
}

func appendField(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// AppOf returns the application that the data of an input or output is about, if there is one. For
// an event about a set it returns only the tenant.
func AppOf(data any) (tenant, app string, ok bool) {
	switch d := data.(type) {
	case *AppSubmitted:
		return d.Tenant, d.App, true
	case *ContainersAsked:
		return d.Tenant, d.App, true
	case *AppCancelled:
		return d.Tenant, d.App, d.App != ""
	case *AppUpdated:
		return d.Tenant, d.App, d.App != ""
	case *AppChanged:
		return d.Tenant, d.App, d.App != ""
	case *AppPreempted:
		return d.Tenant, d.App, true
	case *ContainersGranted:
		return d.Tenant, d.App, true
	case *ContainersEnded:
		return d.Tenant, d.App, true
	case *AppRefused:
		return d.Tenant, d.App, true
	case *AppRecalled:
		return d.Tenant, d.App, true
	case *AppFinished:
		return d.Tenant, d.App, true
	case *AppPlaced:
		return d.Tenant, d.App, true
	case *AppHeld:
		return d.Tenant, d.App, true
	case *AppRejected:
		return d.Tenant, d.App, true
	case *AppClosed:
		return d.Tenant, d.App, true
	case *ContainersMatched:
		return d.Tenant, d.App, true
	case *ContainersLost:
		return d.Tenant, d.App, true
	case *ContainersHeld:
		return d.Tenant, d.App, true
	case *ContainersRejected:
		return d.Tenant, d.App, true
	case *ContainersRequested:
		return d.Tenant, d.App, true
	case *ContainersReleased:
		return d.Tenant, d.App, true
	}
	return "", "", false
}
