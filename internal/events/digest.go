package events

import (
	"bytes"
	"math/bits"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"
)

// digestJSON hashes valid JSON so that whitespace, escapes and the order of an object's members make no
// difference, and reports how deeply it nests. Value.Canonicalize would cost more than the rest of
// decoding together, and would round 64-bit integers.
func digestJSON(value jsontext.Value) (digest uint64, depth int) {
	// level is an open array or object, or the document itself.
	type level struct {
		sum      uint64
		name     uint64 // of the member whose value comes next
		isObject bool
		hasName  bool
	}
	outer := make([]level, 0, 16)
	var current level
	for i := 0; i < len(value); i++ {
		var hash uint64
		switch c := value[i]; c {
		case ' ', '\t', '\r', '\n', ',', ':':
			continue
		case '{', '[':
			outer = append(outer, current)
			current, depth = level{sum: uint64(c), isObject: c == '{'}, max(depth, len(outer))
			continue
		case '}', ']':
			hash = mix(current.sum, uint64(c))
			current, outer = outer[len(outer)-1], outer[:len(outer)-1]
		case '"':
			end := i + stringLength(value[i:])
			hash, i = mix(xxh3.Hash(unquote(value[i:end])), '"'), end-1
		default: // a number or a literal
			end := i + 1
			for end < len(value) && value[end] > ' ' && value[end] != ',' && value[end] != '}' && value[end] != ']' {
				end++
			}
			hash, i = xxh3.Hash(value[i:end]), end-1
		}
		switch {
		case !current.isObject:
			current.sum = mix(current.sum, hash)
		case current.hasName:
			current.sum, current.hasName = current.sum+mix(current.name, hash), false
		default:
			current.name, current.hasName = hash, true
		}
	}
	return current.sum, depth
}

// stringLength measures the JSON string at the start of text, with its quotes.
func stringLength(text []byte) int {
	for end := 1; ; {
		end += bytes.IndexByte(text[end:], '"') + 1
		backslashes := 0
		for text[end-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
	}
}

// mix combines two hashes in an order that matters.
func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xc2b2ae3d27d4eb4f)
	return high ^ low
}
