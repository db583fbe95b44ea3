package measure

import "time"

// FormatVersion is the version of saved results. Every release must read all earlier versions.
const FormatVersion = 2

// A Result is one run on one machine. Users save its JSON encoding.
// Format 1 had no Date, Build, CounterHz or [Row.Rounds], so those may be zero.
type Result struct {
	Version   int       `json:"netseq_results"`
	Date      time.Time `json:"date,omitzero"`
	Machine   Machine   `json:"machine"`
	Build     Build     `json:"build,omitzero"`
	CounterHz float64   `json:"counter_hz,omitzero"` // the TSC frequency, measured over the run
	Notes     []string  `json:"notes,omitempty"`
	Tables    []Table   `json:"tables"`
}

// A Machine describes the system on which a [Result] was measured.
type Machine struct {
	Processor string   `json:"processor"`
	Features  []string `json:"features"`
	OS        string   `json:"os"`
	Arch      string   `json:"arch"`
	Go        string   `json:"go"`
	Backend   string   `json:"backend"`
	Clock     string   `json:"clock"`
}

// A Build describes the binary that measured a [Result].
type Build struct {
	Netseq string `json:"netseq"` // the module version, which for a checkout includes the commit
	Tags   string `json:"tags"`
	Level  string `json:"level"` // such as GOAMD64=v3 or GO386=sse2
}

// A Table holds the measurements of the groups with one ID.
type Table struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	Rows  []Row  `json:"rows"`
}

// A Row is the measurement of a [Case]: medians over the rounds, per item.
type Row struct {
	Name          string  `json:"name"`
	Cycles        float64 `json:"cycles,omitempty"` // reference cycles; 0 without a TSC
	Nanoseconds   float64 `json:"ns"`
	Spread        float64 `json:"spread"`            // half the interquartile range, divided by the median
	SpeedUp       float64 `json:"speed_up"`          // the median of each round's ratio to the baseline
	Baseline      bool    `json:"baseline,omitzero"` // for the rows that follow, up to the next baseline
	Rounds        int     `json:"rounds,omitzero"`
	TargetSpeedUp float64 `json:"target,omitempty"`
	Published
}

// Published holds an earlier experiment's figures for the same case, if there are any.
type Published struct {
	PublishedCycles  int64   `json:"published_cycles,omitzero"`
	PublishedSpeedUp float64 `json:"published_speed_up,omitzero"`
	PublishedNote    string  `json:"published_note,omitzero"` // printed before the figures
}

func newResult() *Result {
	return &Result{Version: FormatVersion, Date: time.Now().UTC().Truncate(time.Second), Machine: detectMachine(), Build: ReadBuild()}
}
