"""The models and feature files that users list under `models`, each kind behind one interface."""
