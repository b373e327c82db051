package trace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// Options settles what a file cannot say for itself. The zero value reads most files.
type Options struct {
	// Column is the name or the number, from 1, of the column of arrivals.
	Column string
	// Rates says that values are messages a second, not each row's count.
	Rates bool
	// Decimal is "point" or "comma", and DateOrder "month-first" or "day-first".
	Decimal, DateOrder string
	// TimeUnit is the unit of times that are numbers: ns, us, ms, s, min, h or day.
	TimeUnit string
	// Progress, if set, is told now and then how many rows have been read.
	Progress func(rows int)
}

// Read reads a trace. Where numbers or dates could be in either of two styles it
// tries both, and fails if both fit and the results differ.
func Read(ctx context.Context, file io.ReadSeeker, opts Options) (*Trace, error) {
	size, err := file.Seek(0, io.SeekEnd)
	seekable := err == nil
	var best *pass
	var numbersMatter, orderMatters bool
	for i, numbers := range choices(opts.Decimal, "point", "comma", decimalPoint, decimalComma) {
		// A comma between cells leaves the point for decimals.
		if i > 0 && (!numbersMatter || best.err == nil && best.separator == ',') {
			break
		}
		for j, order := range choices(opts.DateOrder, "month-first", "day-first", monthFirst, dayFirst) {
			if j > 0 && !orderMatters {
				break
			}
			if seekable {
				if _, err := file.Seek(0, io.SeekStart); err != nil {
					return nil, err
				}
			} else if best != nil {
				return nil, errors.Join(best.err, errors.New("a pipe can be read only once, so give --decimal and --date-order"))
			}
			r := &pass{opts: opts, size: size, numbers: numbers, dates: dateReader{ordered: order}}
			r.trace, r.err = r.read(ctx, file)
			numbersMatter, orderMatters = numbersMatter || r.marked != "", r.dates.orderMattered
			switch {
			case best == nil, best.err != nil && (r.err == nil || r.line > best.line):
				best = r
			case r.err != nil || slices.Equal(r.trace.rows, best.trace.rows):
			case r.numbers != best.numbers:
				return nil, fmt.Errorf("%s can be read in two ways: give --decimal point or --decimal comma", r.marked)
			default:
				return nil, fmt.Errorf("line %d: the date %q can be read in two ways: give --date-order month-first or --date-order day-first", r.firstLine, r.firstTime)
			}
		}
	}
	return best.trace, best.err
}

// choices returns the value whose name was given, or both.
func choices[T any](given, firstName, secondName string, first, second T) []T {
	switch given {
	case firstName:
		return []T{first}
	case secondName:
		return []T{second}
	}
	return []T{first, second}
}

// A pass reads a file once, in one style of numbers and dates.
type pass struct {
	opts Options
	// size is the file's bytes, or 0 for a pipe.
	size    int64
	numbers *numberStyle
	dates   dateReader
	layout

	line int
	// marked describes the first number with a point or a comma.
	marked    string
	firstTime string
	// origin and latest are the times, in seconds, of the first row and the last.
	origin, latest float64
	rows           []row

	trace *Trace
	err   error
}

func (r *pass) read(ctx context.Context, file io.Reader) (*Trace, error) {
	text := openText(file)
	head, err := text.Peek(maxLineBytes)
	if err == nil {
		head = head[:bytes.LastIndexByte(head, '\n')+1]
		// Room for all the rows at once saves the copies that growing would leave behind.
		lines := float64(bytes.Count(head, []byte("\n"))) / maxLineBytes * float64(r.size)
		r.rows = make([]row, 0, int(min(1.1*lines, MaxRows)))
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	if r.layout, err = findLayout(head, r.opts); err != nil {
		return nil, err
	}

	table := newCSV(text, r.separator)
	table.ReuseRecord = true
	var footer error // a total or a note is a mistake only if data follows it
	for count := 1; ; count++ {
		rec, err := nextRecord(table)
		if errors.Is(err, io.EOF) {
			return newTrace(r.rows, r.opts.Rates)
		} else if err != nil {
			return nil, err
		}
		if count%(1<<14) == 0 {
			if r.opts.Progress != nil {
				r.opts.Progress(count)
			}
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
		if r.line = rec.line; rec.line < r.firstLine || isComment(rec.cells[0]) {
			continue
		}
		cell := rec.cell(r.timeColumn)
		at, err := r.time(cell)
		switch {
		case err != nil:
			if footer == nil {
				footer = fmt.Errorf("line %d: the time %.60q %w", rec.line, cell, err)
			}
			if startsWithDigit(cell) || strings.Contains(cell, "\n") {
				return nil, footer
			}
		case footer != nil:
			return nil, footer
		default:
			if err := r.add(at, rec); err != nil {
				return nil, fmt.Errorf("line %d: %w", rec.line, err)
			}
		}
	}
}

// isComment tells a line that begins with # from a spreadsheet's #DIV/0! or ######.
func isComment(cell string) bool {
	return strings.HasPrefix(cell, "#") && cell != strings.ToUpper(cell) || cell == "#"
}

func (r *pass) number(cell string) (value float64, perSecond bool, err error) {
	if r.marked == "" && strings.ContainsAny(cell, ".,") {
		r.marked = fmt.Sprintf("line %d: the number %.60q", r.line, cell)
	}
	return r.numbers.parse(cell)
}

// time returns a cell's time in seconds, from any origin.
func (r *pass) time(cell string) (float64, error) {
	if r.unit > 0 {
		value, _, err := r.number(cell)
		return value * r.unit, err
	}
	t, err := r.dates.parse(cell)
	return float64(t.UnixMilli()) / 1000, err
}

func (r *pass) add(at float64, rec record) error {
	for i, cell := range rec.cells {
		if i >= r.width && cell != "" {
			return errors.New("there are more cells than in the header; a number with a comma needs quotes")
		}
		if strings.Contains(cell, "\n") {
			return errors.New("a quote is not closed")
		}
	}
	value, err := r.value(rec.cell(r.valueColumn))
	if err != nil {
		return err
	}
	last := len(r.rows) - 1
	if last < 0 {
		r.origin, r.firstTime = at, rec.cell(r.timeColumn)
	} else if at == r.latest {
		return fmt.Errorf("the time %.60q repeats: %s", rec.cell(r.timeColumn), repeatAdvice)
	}
	r.latest = at
	// The margin keeps a time that a spreadsheet rounded down in its own second.
	second := math.Floor(at - r.origin + 0.05)
	switch {
	case !(math.Abs(second) <= MaxSeconds):
		return fmt.Errorf("the time %.60q is past the limit of %d days from the first row", rec.cell(r.timeColumn), MaxSeconds/86400)
	case last >= MaxRows:
		return fmt.Errorf("past the limit of %d rows; export with a longer step", MaxRows)
	case last < 0 || r.rows[last].second != int32(second):
		r.rows = append(r.rows, row{int32(second), value})
	case value == gap:
	case r.opts.Rates || r.rows[last].value == gap:
		r.rows[last].value = value
	default:
		r.rows[last].value += value
	}
	return nil
}

func (r *pass) value(cell string) (float32, error) {
	if isGap(cell) {
		return gap, nil
	}
	value, perSecond, err := r.number(cell)
	if err != nil {
		return 0, fmt.Errorf("the value %.60q %w", cell, err)
	}
	if value < 0 || value > 1e18 {
		return 0, fmt.Errorf("the value %.60q is not from 0 to 1e18", cell)
	}
	r.opts.Rates = r.opts.Rates || perSecond
	return float32(value), nil
}
