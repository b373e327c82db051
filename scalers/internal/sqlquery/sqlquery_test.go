package sqlquery

import (
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyQueriesAreAdmitted(t *testing.T) {
	for _, query := range []string{
		"select 1", "WITH a AS (SELECT 1) SELECT * FROM a", "((SELECT 1))", "VALUES (1)", "SELECT*FROM t",
		"-- why\r\nSELECT 1", "# why\nSELECT 1", "/* why */ /**/ SELECT 1",
	} {
		assert.NoError(t, Keys{Query: query}.Validate(), query)
	}
	for _, query := range []string{
		"DELETE FROM jobs RETURNING 1", "COMMIT", "CALL take()", "SET autocommit = 1", "DO 1", "selection",
		"-- SELECT 1", "/* SELECT 1", "/*! DO */ (SELECT 1)", "/*M! DO */ (SELECT 1)", "/*T! DO */ (SELECT 1)", "/* /* */ SELECT */ COMMIT",
	} {
		assert.ErrorContains(t, Keys{Query: query}.Validate(), "must be one SELECT", query)
	}
}

func FuzzFirstWord(f *testing.F) {
	f.Add("/* a */ -- b\n(SELECT 1)")
	f.Fuzz(func(t *testing.T, query string) {
		word := firstWord(query)
		assert.Contains(t, query, word)
		assert.Equal(t, word, firstWord("/* a comment */ "+query))
	})
}

func valued(text string) Result {
	return Result{Columns: 1, Rows: 1, Value: sql.NullString{String: text, Valid: true}}
}

func TestValues(t *testing.T) {
	for text, want := range map[string]float64{"0": 0, "451.5000": 451.5, "1e3": 1000, " 7 ": 7} {
		sample, err := valued(text).sample()
		require.NoError(t, err, text)
		assert.InDelta(t, want, sample.Backlog(), 0, text)
	}
	for _, text := range []string{"-5", "Infinity", "-Inf", "NaN", "", "1,5", "true", "someone@example.com"} {
		_, err := valued(text).sample()
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "example.com")
	}
}

func TestShapes(t *testing.T) {
	for _, rows := range []int{0, 1} {
		sample, err := Result{Columns: 1, Rows: rows}.sample()
		require.NoError(t, err)
		assert.Zero(t, sample.Waiting)
		assert.Len(t, sample.Notes, 1)
	}
	for want, result := range map[string]Result{"2 columns": {Columns: 2}, "0 columns": {}, "more than one row": {Columns: 1, Rows: 2}} {
		_, err := result.sample()
		assert.ErrorContains(t, err, want)
	}
}
