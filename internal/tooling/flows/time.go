package flows

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ParseTime reads RFC 3339, or a number of units since 1970. With no unit, a number is
// in seconds if it has a fraction or an exponent. The unit of an integer is ambiguous.
func ParseTime(s, unit string) (time.Time, error) {
	mantissa, exponent, hasExponent := strings.Cut(strings.Replace(s, "E", "e", 1), "e")
	integer, fraction, hasFraction := strings.Cut(mantissa, ".")
	power, err := strconv.ParseInt(cmp.Or(exponent, "0"), 10, 10)
	if err == nil && hasExponent == (exponent != "") && isDigits(strings.TrimPrefix(strings.TrimPrefix(integer, "+"), "-")) && isDigits(cmp.Or(fraction, "0")) {
		if unit == "" && !hasFraction && !hasExponent {
			return time.Time{}, fmt.Errorf("time %q is an integer, so it needs -time-unit: s, ms, us or ns", s)
		}
		// Move the decimal point in the text, since a float64 would lose nanoseconds.
		shift := int(power) + 3*slices.Index([]string{"ns", "us", "ms", "s"}, cmp.Or(unit, "s"))
		padded := integer + fraction + strings.Repeat("0", max(shift-len(fraction), 0))
		if ns, err := strconv.ParseInt(cmp.Or(strings.TrimRight(padded[:max(len(integer)+shift, 0)], "+-"), "0"), 10, 64); err == nil {
			return time.Unix(0, ns), nil
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700"} { // the second is strftime's %z
		if t, err := time.Parse(layout, strings.ToUpper(strings.Replace(s, " ", "T", 1))); err == nil && time.Unix(0, t.UnixNano()).Equal(t) {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time from 1678 to 2261, as a number or in RFC 3339 with its zone, such as 2027-01-02T15:04:05.5Z", s)
}
