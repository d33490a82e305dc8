"""Running a user's simulator, safely."""
