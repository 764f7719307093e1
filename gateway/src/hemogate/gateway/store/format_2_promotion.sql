-- Why a version won or lost, in plain words.
ALTER TABLE models ADD COLUMN reason TEXT NOT NULL DEFAULT 'It was fitted before reasons were recorded.';
-- 1 if a refit made it and no result names it as a proposal. In format 1, such versions have no report.
ALTER TABLE models ADD COLUMN disposable INTEGER NOT NULL DEFAULT 0;
UPDATE models SET disposable = 1 WHERE report_html IS NULL AND name != 'smear';
