"""When a campaign goes: its plan, its timetable and the mailings that fall due."""
