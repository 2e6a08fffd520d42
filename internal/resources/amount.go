package resources

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// Amount is a quantity of one resource type. A bare number is in the type's own unit: MiB for
// memory, and the declared unit for a custom type.
type Amount struct {
	Name  string
	Value int64
	Unit  Unit
	// Decimals is how many of Value's digits follow the decimal point: 0.5 is Value 5 with Decimals 1.
	Decimals uint8 `cbor:",omitempty"`
}

// maxDecimals leaves room for the residue of a sender's floating-point arithmetic, such as 1.1e-16.
const maxDecimals = 60

var (
	errNotNumber = errors.New(`write a number such as 4, 0.5 or "4Gi"`)
	errNegative  = errors.New("an amount cannot be negative")
	errTooFine   = errors.New("the amount has too many digits to be kept exactly")
)

// ParseAmount reads a number with an optional unit, such as "4Gi" or "0.5", as an amount of the named
// type. The name may be an alias.
func ParseAmount(name, text string) (Amount, error) {
	name, err := TypeName(name)
	if err != nil {
		return Amount{}, err
	}
	return parseAmount(name, text)
}

// parseAmount is ParseAmount for a name that is already checked. Its errors are FieldErrors.
func parseAmount[T string | []byte](name string, text T) (Amount, error) {
	value, decimals, rest, err := parseNumber(text)
	if err != nil {
		return Amount{}, &FieldError{Field: name, Err: err}
	}
	if len(rest) == 0 {
		return Amount{Name: name, Value: value, Decimals: decimals}, nil
	}
	return withSuffix(Amount{Name: name, Value: value, Decimals: decimals}, string(rest))
}

// parseNumber reads the decimal number at the start of text as value / 10^decimals, in lowest terms. It
// returns what follows the number and any spaces.
func parseNumber[T string | []byte](text T) (value int64, decimals uint8, rest T, err error) {
	if len(text) > 0 && text[0] == '-' {
		// Floating-point senders write -0, which is not negative.
		if len(text) > 1 && text[1] != '-' {
			if value, _, rest, err = parseNumber(text[1:]); err == nil && value == 0 {
				return 0, 0, rest, nil
			}
		}
		return 0, 0, rest, errNegative
	}
	// Zeros are counted rather than multiplied in, so that trailing ones cannot overflow.
	i, digits, zeros, exponent, point := 0, 0, 0, 0, false
	for ; i < len(text); i++ {
		c := text[i]
		if c == '.' && !point {
			point = true
			continue
		}
		if !isDigit(c) {
			break
		}
		digits++
		if point {
			exponent--
		}
		if c == '0' {
			zeros++
			continue
		}
		shifted, ok := timesTen(value, zeros+1)
		if value, zeros = shifted+int64(c-'0'), 0; !ok || value < 0 {
			if point {
				return 0, 0, rest, errTooFine
			}
			return 0, 0, rest, &OverflowError{}
		}
	}
	if digits == 0 {
		return 0, 0, rest, errNotNumber
	}
	written, rest := parseExponent(text[i:])
	for len(rest) > 0 && rest[0] == ' ' {
		rest = rest[1:]
	}
	switch exponent += zeros + written; {
	case value == 0:
		return 0, 0, rest, nil
	case exponent < -maxDecimals:
		return 0, 0, rest, errTooFine
	case exponent < 0:
		return value, uint8(-exponent), rest, nil
	}
	value, ok := timesTen(value, exponent)
	if !ok {
		return 0, 0, rest, &OverflowError{}
	}
	return value, 0, rest, nil
}

// parseExponent reads the "e-3" of a JSON number, if text starts with one.
func parseExponent[T string | []byte](text T) (exponent int, rest T) {
	if len(text) < 2 || text[0]|0x20 != 'e' {
		return 0, text
	}
	i, sign := 1, 1
	switch text[1] {
	case '-':
		i, sign = 2, -1
	case '+':
		i = 2
	}
	start := i
	for ; i < len(text) && isDigit(text[i]); i++ {
		exponent = min(exponent*10+int(text[i]-'0'), math.MaxInt32/16)
	}
	if i == start {
		return 0, text
	}
	return sign * exponent, text[i:]
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func timesTen(value int64, times int) (int64, bool) {
	for ; times > 0 && value != 0; times-- {
		if value > math.MaxInt64/10 {
			return 0, false
		}
		value *= 10
	}
	return value, true
}

// withSuffix gives a bare amount its unit. Memory and vcores become bare numbers again wherever that is
// exact, so that "1Gi" and 1024 decode to the same Amount. Only memory that would then look like bytes
// keeps a unit.
func withSuffix(a Amount, suffix string) (Amount, error) {
	unit, err := ParseUnit(suffix)
	a.Unit = unit
	switch {
	case a.Name == Memory && (err != nil || isFraction(unit)):
		// Hadoop reads "512m" as half a byte, and the JVM as 512 MiB. Neither is safe to assume.
		err = fmt.Errorf("unclear unit %s: write Ki, Mi, Gi, Ti or Pi (powers of 1024), "+
			"k, M, G, T or P (powers of 1000), or a bare number of MiB", quote(suffix))
	case a.Name == VCores && (err != nil || unit != "" && !isFraction(unit)):
		err = fmt.Errorf(`unclear unit %s: write a bare number such as 2 or 0.5, or thousandths as "500m"`, quote(suffix))
	}
	if err != nil {
		return Amount{}, &FieldError{Field: a.Name, Err: err}
	}
	if a.Name != Memory && a.Name != VCores || unit == "" {
		return a, nil
	}
	whole, exact, err := convert(a.Value, a.Decimals, unit, ownUnit(a.Name), RoundUp)
	if err != nil {
		return Amount{}, &FieldError{Field: a.Name, Err: err}
	}
	if exact {
		return Amount{Name: a.Name, Value: whole}.inMiB(), nil
	}
	return a, nil
}

// likelyBytes is 128 TiB as a number of MiB, which no machine has, and 128 MiB as a number of bytes.
const likelyBytes = 1 << 27

// CheckBare refuses a bare amount of memory that, for one node or container, must have been meant as bytes.
func (a Amount) CheckBare() error {
	if a.Name != Memory || a.Unit != "" || a.Value < likelyBytes {
		return nil
	}
	number, _ := a.In(MemoryUnit, RoundDown) // dropping decimals cannot overflow
	if number < likelyBytes {
		return nil
	}
	return fmt.Errorf(`%s looks like bytes, but a bare number is MiB: write a unit, such as "%dMi"`, a, number>>20)
}

// inMiB spells out the unit of an amount that is known to be MiB, where CheckBare would doubt it.
func (a Amount) inMiB() Amount {
	if a.Name == Memory && a.Unit == "" && a.Decimals == 0 && a.Value >= likelyBytes {
		a.Unit = MemoryUnit
	}
	return a
}

// Bare drops a unit that only repeats what a bare number means, so that equal amounts are spelt alike.
func (a Amount) Bare() Amount {
	if a.Name == Memory && a.Unit == MemoryUnit && a.Decimals == 0 {
		a.Unit = ""
	}
	return a
}

func isFraction(u Unit) bool { return u == "m" || u == "u" || u == "n" || u == "p" }

// ownUnit is the unit of a bare number, as far as it is known without a config.
func ownUnit(name string) Unit {
	if name == Memory {
		return MemoryUnit
	}
	return ""
}

// plainUnit is what the amount is counted in where there is no Catalog.
func (a Amount) plainUnit() Unit {
	if rank(a.Name) < customRank {
		return ownUnit(a.Name)
	}
	return a.Unit
}

// In returns the amount as a whole number of the type's own unit, which is also what a bare number is
// taken to be in. It fails with an *OverflowError.
func (a Amount) In(own Unit, round Rounding) (int64, error) {
	if a.Decimals == 0 && (a.Unit == "" || a.Unit == own) {
		return a.Value, nil
	}
	from := a.Unit
	if from == "" {
		from = own
	}
	value, _, err := convert(a.Value, a.Decimals, from, own, round)
	if overflow, ok := errors.AsType[*OverflowError](err); ok {
		overflow.Name = a.Name
	}
	return value, err
}

// Float returns the number, in the amount's own unit, for sums that need not be exact.
func (a Amount) Float() float64 { return float64(a.Value) / math.Pow10(int(a.Decimals)) }

// Exact is In without rounding or overflow.
func (a Amount) Exact(own Unit) *big.Rat {
	from, _ := cmp.Or(a.Unit, own).size() // units are checked when they are read
	to, _ := own.size()
	f := from.over(to).over(powerOfTen(int(a.Decimals)))
	exact := new(big.Rat).SetFrac(bigPower(max(f.twos, 0), max(f.fives, 0)), bigPower(max(-f.twos, 0), max(-f.fives, 0)))
	return exact.Mul(exact, big.NewRat(a.Value, 1))
}

// String returns the number and its unit, such as "4096", "0.5" or "10Gi".
func (a Amount) String() string { return string(a.appendText(nil)) }

func (a Amount) appendText(dst []byte) []byte {
	if a.Decimals == 0 {
		return append(strconv.AppendInt(dst, a.Value, 10), a.Unit...)
	}
	digits := strconv.FormatInt(a.Value, 10)
	digits = strings.Repeat("0", max(int(a.Decimals)+1-len(digits), 0)) + digits
	point := len(digits) - int(a.Decimals)
	dst = append(append(dst, digits[:point]...), '.')
	return append(append(dst, digits[point:]...), a.Unit...)
}

// quote makes a piece of a user's input fit for a message.
func quote(text string) string {
	const limit = 60
	if len(text) > limit {
		return strconv.Quote(text[:limit]) + "..."
	}
	return strconv.Quote(text)
}
