"""What has happened: every run, how late each occurrence was, and the incidents."""
