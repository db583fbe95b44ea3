package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/netseq/netseq/internal/tooling/measure"
)

// ReadResult reads a result that was saved as [JSON], in any format version up to the current one.
func ReadResult(file io.Reader) (*measure.Result, error) {
	const maxSize = 8 << 20 // over 100 times the output of bench -all
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil || len(data) > maxSize {
		return nil, cmp.Or(err, errors.New("larger than 8 MiB, the limit for results"))
	}
	// Unmarshal skips fields of the wrong type, so it still reads a later format's version.
	r, data := new(measure.Result), bytes.TrimPrefix(data, []byte("\ufeff"))
	err = json.Unmarshal(data, r)
	if err == nil && r.Version == 1 {
		err = migrateFormat1(r, data)
	}
	switch {
	case errors.As(err, new(*json.SyntaxError)):
		return nil, fmt.Errorf("not UTF-8 JSON from -format json: %w", err)
	case r.Version <= 0:
		return nil, errors.New(`not results from -format json: there is no "netseq_results" version`)
	case r.Version > measure.FormatVersion:
		return nil, fmt.Errorf("results have format version %d, and this netseq reads up to %d: upgrade netseq", r.Version, measure.FormatVersion)
	case err != nil || len(r.Tables) == 0:
		return nil, fmt.Errorf("corrupt results: %w", cmp.Or(err, errors.New("there are no tables")))
	}
	for _, t := range r.Tables {
		if len(t.Rows) == 0 {
			return nil, fmt.Errorf("corrupt results: table %q has no rows", t.ID)
		}
		for _, row := range t.Rows {
			if row.Nanoseconds <= 0 || row.SpeedUp <= 0 || row.Cycles < 0 || row.Spread < 0 {
				return nil, fmt.Errorf("corrupt results: row %q of table %q has an invalid measurement: ns = %v, speed_up = %v, cycles = %v, spread = %v",
					row.Name, t.ID, row.Nanoseconds, row.SpeedUp, row.Cycles, row.Spread)
			}
		}
	}
	return r, nil
}

// migrateFormat1 completes r, which was decoded from data. Format 1 stored the published
// figures as text, and marked a baseline only by a speed-up of exactly 1.
func migrateFormat1(r *measure.Result, data []byte) error {
	var old struct {
		Tables []struct {
			Rows []struct{ Published string }
		}
	}
	if err := json.Unmarshal(data, &old); err != nil {
		return err
	}
	for i, t := range old.Tables {
		for j, oldRow := range t.Rows {
			row := &r.Tables[i].Rows[j]
			row.Baseline, row.Published = row.SpeedUp == 1, parsePublished(oldRow.Published)
		}
	}
	r.Version = measure.FormatVersion
	return nil
}

// parsePublished parses the texts that format 1 wrote, and keeps any other text as a note.
func parsePublished(text string) (p measure.Published) {
	if _, err := fmt.Sscanf(text, "util-linux: about %f×\n", &p.PublishedSpeedUp); err == nil {
		p.PublishedNote = "util-linux: about"
		return p
	}
	if fmt.Sscanf(text, "%d (%f×)", &p.PublishedCycles, &p.PublishedSpeedUp); formatPublished(p) != text {
		return measure.Published{PublishedNote: text}
	}
	return p
}
