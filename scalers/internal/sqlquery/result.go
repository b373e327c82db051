package sqlquery

import (
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/backlog-scaler/backlog-scaler/scalers"
)

// A Result is what one query gave.
type Result struct {
	Columns, Rows int
	// Value is the last column of the first row.
	Value sql.NullString
	// Err is the database's own error, after which the session goes on.
	Err error
	// Stopped says that the query reached its limit, so that Value means nothing.
	Stopped bool
	// Took is the query's time in the database.
	Took time.Duration
}

// sample reads the result as a backlog.
func (r Result) sample() (scalers.Sample, error) {
	switch {
	case r.Err != nil:
		return scalers.Sample{}, r.Err
	case r.Columns != 1:
		return scalers.Sample{}, fmt.Errorf("the query returns %d columns, but must return one", r.Columns)
	case r.Rows > 1:
		return scalers.Sample{}, errors.New("the query returned more than one row; combine them with sum or max")
	case !r.Value.Valid:
		return scalers.Sample{Notes: []string{"The query returned NULL or no row, which counts as 0."}}, nil
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(r.Value.String), 64)
	switch {
	case err != nil:
		// The text is a row of the user's data, so it stays out of the message.
		return scalers.Sample{}, errors.New("the query's result is not a number; cast it to one")
	case math.IsNaN(number), math.IsInf(number, 0), number < 0:
		return scalers.Sample{}, fmt.Errorf("the query returned %v, but must return a finite number that is 0 or more", number)
	}
	return scalers.Sample{Waiting: number}, nil
}
