package flows

import (
	"regexp"
	"sync"
)

// Patterns for anything that resembles an address, valid or not, and for a run of separators.
const address, separators = `((\d+\.+){3}\d|::|(:[[:xdigit:]]*){4})`, `[\s,;|"']+`

var (
	containsAddress = newLazyMatcher(address + `|(^|` + separators + `)[^\s,;|"':\d][^\s,;|"':]*:\d+($|` + separators + `)`) // or name:port
	hasJoinedPort   = newLazyMatcher(`((\d+\.){3}\d+|\]|\*)(%[\w.-]+)?:`)
	hasOnlyPorts    = newLazyMatcher(`^(` + separators + `)?((\d+|-|\*|\*:\*)(` + separators + `|$)){2,}$`)
	isDelimited     = newLazyMatcher(`[^\s,;|"][" ]*[\t,;|][\s,;|"]*[^\s,;|"]`)
	isProse         = newLazyMatcher(`\bfrom +\S.* to +\S`) // as "Flows from May to June" is
	isZeekHeader    = newLazyMatcher(`^fields[\s,;|]`)
	startsJSON      = newLazyMatcher(`^\s*(\{\s*("|$)|\[\s*([\[{"]|$))`)
	punctuation     = compileLazily(`[^\pL\pN]+`)
	// isICMP matches a type and code in a port's column. Three digits after the dot would be thousands.
	isICMP = newLazyMatcher(`^(0[xX][[:xdigit:]]{4}|(1?\d?\d|2[0-4]\d|25[0-5])\.\d\d?)$`)
	// rowDelimiter captures the delimiter that follows an address or, failing that, the first word.
	rowDelimiter = compileLazily(`^(?:.*?` + address + `)?[^\s,;|]* *(?P<delimiter>[\t,;|])|`)
)

// compileLazily compiles at first use, so that the other commands don't pay for it at start-up.
func compileLazily(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

func newLazyMatcher(text string) func(string) bool {
	compiled := compileLazily(text)
	return func(s string) bool { return compiled().MatchString(s) }
}
